# Deep & Cross Network, version 2, with the cross layers and the MLP side by side.
# make_visits.py describes the columns, and writes data that has them.
features:
  user: {dim: 16}
  city: {dim: 4}
  age: {type: bucket, buckets: 8, dim: 4}
  hour: {type: time, column: time, part: hour, dim: 4}
  item: {dim: 16}
  category: {dim: 8}
  city_and_category: {type: cross, columns: [city, category], dim: 4}
  price: {type: number, transform: standardize}
  seen_categories: {type: list, separator: ^, pooling: mean, table: category}
layers:
  x:
    type: concat
    input: [user, city, age, hour, item, category, city_and_category, price, seen_categories]
  crossed: {type: cross, input: x, depth: 3}
  deep: {type: mlp, input: x, hidden: [128, 64], batch_norm: true, dropout: 0.1}
  logit: {type: linear, input: [crossed, deep], units: 1}
heads:
  click: {type: binary, input: logit, label: click}
