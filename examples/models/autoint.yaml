# AutoInt. Self-attention runs among the features, so all have one width, and numbers become buckets.
# make_visits.py describes the columns, and writes data that has them.
features:
  user: {dim: 16}
  city: {dim: 16}
  age: {type: bucket, buckets: 8, dim: 16}
  hour: {type: time, column: time, part: hour, dim: 16}
  item: {dim: 16}
  category: {dim: 16}
  price: {type: bucket, buckets: 16, dim: 16}
  seen_categories: {type: list, separator: ^, pooling: mean, table: category}
layers:
  interactions:
    type: transformer
    input: [user, city, age, hour, item, category, price, seen_categories]
    heads: 2
    depth: 2
    hidden: 32
  logit: {type: linear, input: interactions, units: 1}
heads:
  click: {type: binary, input: logit, label: click}
