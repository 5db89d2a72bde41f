# Census income (UCI Adult): Becker and Kohavi 1996, doi:10.24432/C5XW20, CC BY 4.0.
files: data/raw/adult.data.gz
test_files: data/raw/adult.test.gz

format:
  comment: "|"  # the test file opens with such a line
  names: [age, workclass, fnlwgt, education, education_num, marital_status, occupation, relationship, race, sex,
          capital_gain, capital_loss, hours_per_week, native_country, income]
missing: ["?"]

types:
  age: number
  workclass: text
  fnlwgt: number
  education: text
  education_num: number
  marital_status: text
  occupation: text
  relationship: text
  race: text
  sex: text
  capital_gain: number
  capital_loss: number
  hours_per_week: number
  native_country: text

label: income
task: binary
classes: ["<=50K", ">50K"]
positive: ">50K"
label_aliases: {"<=50K.": "<=50K", ">50K.": ">50K"}  # the test file's labels end in a full stop

split:
  by: random
  validation: 0.1
