# Frappe app usage (Baltrunas et al. 2015, arXiv:1505.03014), in BARS's Frappe_x1 split.
# Its terms forbid redistribution: docs/benchmarks.md says where to get it. FRAPPE names the folder.
files: ${oc.env:FRAPPE,data/frappe}/train.csv
validation_files: ${oc.env:FRAPPE,data/frappe}/valid.csv
test_files: ${oc.env:FRAPPE,data/frappe}/test.csv

types: {user: text, item: text, daytime: text, weekday: text, isweekend: text, homework: text, cost: text,
        weather: text, country: text, city: text}

label: label
task: binary
