columns:
  user:       {kind: vocabulary}
  film:       {kind: vocabulary, min_count: 2}
  genres:     {kind: vocabulary}  # several a row
  gender:     {kind: vocabulary}
  occupation: {kind: vocabulary}
  year:       {kind: numeric, normalize: quantile}
  age:        {kind: numeric}
  user_x_genre: {kind: crossed, of: [user, genres], buckets: 131072}

wide: [user, film, user_x_genre]

deep:
  user:       {as: embedding, dimension: 32}
  film:       {as: embedding, dimension: 32}
  genres:     {as: embedding, dimension: 8, combiner: mean}
  occupation: {as: embedding, dimension: 8}
  gender:     {as: indicator}
  year:       {as: value}
  age:        {as: value}
