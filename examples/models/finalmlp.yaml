# FinalMLP. Two MLPs see the features through different gates, one set by the user and one by the
# item, and a bilinear layer joins them.
# make_visits.py describes the columns, and writes data that has them.
features:
  user: {dim: 16}
  age: {type: bucket, buckets: 8, dim: 4}
  hour: {type: time, column: time, part: hour, dim: 4}
  item: {dim: 16}
  category: {dim: 8}
  price: {type: bucket, buckets: 16, dim: 8}
  seen_categories: {type: list, separator: ^, pooling: mean, table: category}
layers:
  x: {type: concat, input: [user, age, hour, item, category, price, seen_categories]}

  # A gate is as wide as x, and runs from 0 to 2.
  user_context: {type: mlp, input: [user, age], hidden: [32]}
  item_context: {type: mlp, input: [item, category], hidden: [32]}
  user_gate: {type: linear, input: user_context, units: 64, activation: sigmoid}
  item_gate: {type: linear, input: item_context, units: 64, activation: sigmoid}
  user_view: {type: multiply, input: [x, user_gate], scale: 2}
  item_view: {type: multiply, input: [x, item_gate], scale: 2}

  user_stream: {type: mlp, input: user_view, hidden: [128, 64]}
  item_stream: {type: mlp, input: item_view, hidden: [64, 32]}
  first_order: {type: linear, input: [user_stream, item_stream], units: 1}
  second_order: {type: bilinear, input: [user_stream, item_stream], heads: 4}
heads:
  click: {type: binary, input: [first_order, second_order], label: click}
