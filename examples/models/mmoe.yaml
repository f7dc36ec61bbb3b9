# Multi-gate Mixture of Experts. Three tasks mix the same experts, each by its own gate.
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
  expert_1: &expert {type: mlp, input: x, hidden: [64]}
  expert_2: *expert
  expert_3: *expert
  click_mix: &mix {type: mixture, experts: [expert_1, expert_2, expert_3], gate: x}
  buy_mix: *mix
  stay_mix: *mix
  click_tower: {type: mlp, input: click_mix, hidden: [32]}
  buy_tower: {type: mlp, input: buy_mix, hidden: [32]}
  stay_tower: {type: mlp, input: stay_mix, hidden: [32]}
  click_logit: {type: linear, input: click_tower, units: 1}
  buy_logit: {type: linear, input: buy_tower, units: 1}
  log_seconds: {type: linear, input: stay_tower, units: 1}
heads:
  click: {type: binary, input: click_logit, label: click}
  buy: {type: binary, input: buy_logit, label: buy}
  # This label is missing where there was no click, so the head learns from the clicks alone.
  stay: {type: regression, input: log_seconds, label: seconds, transform: log, loss_weight: 0.1}
