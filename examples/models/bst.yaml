# Behaviour Sequence Transformer. Self-attention runs over the history and the candidate item.
# make_visits.py describes the columns, and writes data that has them.
features:
  user: {dim: 16}
  age: {type: bucket, boundaries: [25, 35, 50, 65], dim: 4}
  hour: {type: time, column: time, part: hour, dim: 4}
  item: {dim: 16}
  category: {dim: 8}
  price: {type: number, transform: log}
  seen_items: {type: sequence, separator: ^, length: 20, table: item}
  seen_categories: {type: sequence, separator: ^, length: 20, table: category}
tables:
  category: {scale: 1}  # attention learns sooner if the embeddings start far apart
layers:
  encoded:
    type: transformer
    input: [seen_items, seen_categories]
    target: [item, category]
    heads: 2
    depth: 1
    hidden: 48
    dropout: 0.1
  behaviour: {type: pool, input: encoded, pooling: mean}
  top: {type: mlp, input: [user, age, hour, item, category, price, behaviour], hidden: [128, 64]}
  logit: {type: linear, input: top, units: 1}
heads:
  click: {type: binary, input: logit, label: click}
