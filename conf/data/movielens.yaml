# MovieLens 100k (Harper and Konstan 2015), as benchmarks/movielens.py joins it. MOVIELENS names the folder.
files: ${oc.env:MOVIELENS,data/movielens}/train.parquet
test_files: ${oc.env:MOVIELENS,data/movielens}/test.parquet

types: {user: text, film: text, genres: text_list, year: number, age: number, gender: text, occupation: text}

label: rating
task: regression

split:
  validation: 0.05
