# How results are broken down in the report, the model card, the gate and monitor. Editing this file retrains nothing.

# Columns to give metrics by, such as [region, age]. They needn't be inputs. [] is off. null is up to 40 inputs: those
# with up to 50 values, and then the numbers. A column's 50 commonest values of 30 rows or more are segments, and the
# others are pooled. Many numbers or times are cut into quarters. Missing values are a segment too.
segments: null
