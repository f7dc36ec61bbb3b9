# Entire Space Multi-task Model. P(buy) = P(click) x P(buy | click), so the second tower learns the
# conversion rate from all examples.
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
  click_tower: {type: mlp, input: x, hidden: [64, 32]}
  conversion_tower: {type: mlp, input: x, hidden: [64, 32]}
  click_logit: {type: linear, input: click_tower, units: 1}
  conversion_logit: {type: linear, input: conversion_tower, units: 1}
heads:
  click: {type: binary, input: click_logit, label: click}
  buy: {type: binary, input: conversion_logit, label: buy, given: click}
