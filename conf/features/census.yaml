columns:
  age:            {kind: numeric, normalize: standard}
  education_num:  {kind: numeric, normalize: standard}
  hours_per_week: {kind: numeric, normalize: standard}
  capital_gain:   {kind: numeric, normalize: log}
  capital_loss:   {kind: numeric, normalize: log}
  fnlwgt:         {kind: numeric, normalize: quantile}

  age_band:   {kind: bucketized, source: age, quantiles: 16}
  hours_band: {kind: bucketized, source: hours_per_week, boundaries: [20, 30, 35, 40, 41, 45, 50, 60]}
  # Gains and losses take about a hundred distinct values, and each says a lot: each gets a bucket.
  gain_band:  {kind: bucketized, source: capital_gain, quantiles: 256}
  loss_band:  {kind: bucketized, source: capital_loss, quantiles: 256}

  workclass:      {kind: vocabulary}
  education:      {kind: vocabulary}
  marital_status: {kind: vocabulary}
  occupation:     {kind: vocabulary}
  relationship:   {kind: vocabulary}
  race:           {kind: vocabulary}
  sex:            {kind: vocabulary}
  native_country: {kind: vocabulary, min_count: 5}

wide: [gain_band, loss_band, age_band, hours_band, occupation, education, workclass, marital_status, relationship,
       race, sex]

deep:
  age:            {as: value}
  education_num:  {as: value}
  hours_per_week: {as: value}
  capital_gain:   {as: value}
  capital_loss:   {as: value}
  fnlwgt:         {as: value}
  age_band:       {as: embedding, dimension: 8}
  hours_band:     {as: embedding, dimension: 8}
  workclass:      {as: embedding, dimension: 8}
  education:      {as: embedding, dimension: 8}
  marital_status: {as: embedding, dimension: 8}
  occupation:     {as: embedding, dimension: 8}
  relationship:   {as: embedding, dimension: 8}
  race:           {as: embedding, dimension: 8}
  native_country: {as: embedding, dimension: 8}
  sex:            {as: indicator}
