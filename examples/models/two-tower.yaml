# A two-tower model for retrieval. It needs no label: every line is a pair that belongs together, and
# the slice's other items are its negatives.
# make_visits.py describes the columns, and writes data that has them.
features:
  user: {dim: 16}
  seen_items: {type: list, separator: ^, pooling: mean, table: item}
  seen_categories: {type: list, separator: ^, pooling: mean, table: category}
  item: {dim: 16}
  category: {dim: 8}
  tags: {type: list, separator: ^, pooling: mean, dim: 8}
layers:
  user_tower: {type: mlp, input: [user, seen_items, seen_categories], hidden: [64]}
  user_output: {type: linear, input: user_tower, units: 32}
  user_vector: {type: normalize, input: user_output}

  item_tower: {type: mlp, input: [item, category, tags], hidden: [64]}
  item_output: {type: linear, input: item_tower, units: 32}
  item_vector: {type: normalize, input: item_output}
heads:
  match: {type: retrieval, query: user_vector, item: item_vector, id: item, temperature: 0.2}
