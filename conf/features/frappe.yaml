columns:
  user:      {kind: vocabulary}
  item:      {kind: vocabulary}
  daytime:   {kind: vocabulary}
  weekday:   {kind: vocabulary}
  isweekend: {kind: vocabulary}
  homework:  {kind: vocabulary}
  cost:      {kind: vocabulary}
  weather:   {kind: vocabulary}
  country:   {kind: vocabulary}
  city:      {kind: vocabulary}

wide: [user, item, daytime, weekday, isweekend, homework, cost, weather, country, city]

deep:
  user:      {as: embedding, dimension: 16}
  item:      {as: embedding, dimension: 16}
  daytime:   {as: embedding, dimension: 16}
  weekday:   {as: embedding, dimension: 16}
  isweekend: {as: embedding, dimension: 16}
  homework:  {as: embedding, dimension: 16}
  cost:      {as: embedding, dimension: 16}
  weather:   {as: embedding, dimension: 16}
  country:   {as: embedding, dimension: 16}
  city:      {as: embedding, dimension: 16}
