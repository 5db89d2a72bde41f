# How results are broken down in the report, the model card, the gate and monitor. Editing this file retrains nothing.

# Columns to give metrics by, such as [region, age]. They needn't be inputs. [] is off. null is the inputs with up to
# 50 values, the first 30 numbers and the first time. A column's 50 commonest values of 30 rows or more are segments,
# and the others are pooled. Many numbers are cut into quarters. A time goes by hour and weekday and, if it is listed
# here, by quarter. Missing values are a segment too. For a column that is no input, the files are read once more.
segments: null
