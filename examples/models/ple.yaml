# Progressive Layered Extraction, in two levels. Each task has its own expert and a shared one.
# make_visits.py describes the columns, and writes data that has them.
features:
  user: {dim: 16}
  age: {type: number, transform: standardize}
  hour: {type: time, column: time, part: hour, dim: 4}
  item: {dim: 16}
  category: {dim: 8}
  price: {type: number, transform: log}
  seen_categories: {type: list, separator: ^, pooling: mean, table: category}
layers:
  x: {type: concat, input: [user, age, hour, item, category, price, seen_categories]}

  click_expert_1: {type: mlp, input: x, hidden: [64]}
  buy_expert_1: {type: mlp, input: x, hidden: [64]}
  shared_expert_1: {type: mlp, input: x, hidden: [64]}
  click_1: {type: mixture, experts: [click_expert_1, shared_expert_1], gate: x}
  buy_1: {type: mixture, experts: [buy_expert_1, shared_expert_1], gate: x}
  shared_1: {type: mixture, experts: [click_expert_1, buy_expert_1, shared_expert_1], gate: x}

  click_expert_2: {type: mlp, input: click_1, hidden: [32]}
  buy_expert_2: {type: mlp, input: buy_1, hidden: [32]}
  shared_expert_2: {type: mlp, input: shared_1, hidden: [32]}
  click_2: {type: mixture, experts: [click_expert_2, shared_expert_2], gate: click_1}
  buy_2: {type: mixture, experts: [buy_expert_2, shared_expert_2], gate: buy_1}

  click_logit: {type: linear, input: click_2, units: 1}
  buy_logit: {type: linear, input: buy_2, units: 1}
heads:
  click: {type: binary, input: click_logit, label: click}
  buy: {type: binary, input: buy_logit, label: buy}
