# The columns of TensorFlow's classic Wide & Deep tutorial. `experiments=classic` selects them.
columns:
  age:            {kind: numeric, normalize: raw}
  education_num:  {kind: numeric, normalize: raw}
  capital_gain:   {kind: numeric, normalize: raw}
  capital_loss:   {kind: numeric, normalize: raw}
  hours_per_week: {kind: numeric, normalize: raw}
  age_band:       {kind: bucketized, source: age, boundaries: [18, 25, 30, 35, 40, 45, 50, 55, 60, 65]}
  education:      {kind: vocabulary}
  marital_status: {kind: vocabulary}
  relationship:   {kind: vocabulary}
  workclass:      {kind: vocabulary}
  occupation:     {kind: hashed, buckets: 1000}
  schooling_x_job:       {kind: crossed, of: [{source: education}, {source: occupation}], buckets: 1000}
  age_x_schooling_x_job: {kind: crossed, of: [age_band, {source: education}, {source: occupation}], buckets: 1000}

wide: [education, marital_status, relationship, workclass, occupation, age_band, schooling_x_job, age_x_schooling_x_job]

deep:
  age:            {as: value}
  education_num:  {as: value}
  capital_gain:   {as: value}
  capital_loss:   {as: value}
  hours_per_week: {as: value}
  workclass:      {as: indicator}
  education:      {as: indicator}
  marital_status: {as: indicator}
  relationship:   {as: indicator}
  occupation:     {as: embedding, dimension: 8}
