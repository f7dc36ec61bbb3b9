# Deep Interest Network. The candidate item decides how much each item of the history counts.
# make_visits.py describes the columns, and writes data that has them.
features:
  user: {dim: 16}
  city: {dim: 4}
  age: {type: bucket, boundaries: [25, 35, 50, 65], dim: 4}
  hour: {type: time, column: time, part: hour, dim: 4}
  item: {dim: 16}
  category: {dim: 8}
  tags: {type: list, separator: ^, pooling: mean, dim: 8}
  price: {type: number, transform: log}
  seen_items: {type: sequence, separator: ^, length: 20, table: item}
  seen_categories: {type: sequence, separator: ^, length: 20, table: category}
tables:
  category: {scale: 1}  # attention learns sooner if the embeddings start far apart
layers:
  interest:
    type: attention
    query: [item, category]
    keys: [seen_items, seen_categories]
    hidden: [32, 16]
  top:
    type: mlp
    input: [user, city, age, hour, item, category, tags, price, interest]
    hidden: [128, 64]
  logit: {type: linear, input: top, units: 1}
heads:
  click: {type: binary, input: logit, label: click}
