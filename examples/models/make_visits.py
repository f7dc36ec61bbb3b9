"""Prints a synthetic CSV file that every model in this folder can train on.

    python3 make_visits.py EXAMPLES SEED > visits.csv

Each line is an item that a shop showed to a user. The users and items are the same for every seed,
so two seeds give a training set and a test set.

    time             when it was shown, in ISO 8601
    user, city       ids
    age              in years; sometimes missing
    item, category   ids
    price            a number
    tags             up to three ids of the item, between ^
    seen_items       up to 20 items that the user looked at before, oldest first, between ^
    seen_categories  the category of each of those
    click            0 or 1
    buy              0 or 1; it is 1 only after a click
    seconds          how long the user stayed; missing if there was no click
"""
import math
import random
import sys
from datetime import datetime, timedelta
from typing import NamedTuple

USERS, ITEMS, CATEGORIES, CITIES, TAGS = 1000, 600, 12, 20, 30
HEADER = "time,user,city,age,item,category,price,tags,seen_items,seen_categories,click,buy,seconds"


class User(NamedTuple):
    city: int
    age: int
    favourite: int  # a category
    eagerness: float


class Item(NamedTuple):
    price: float
    tags: list[int]
    appeal: float


def draw_item(draw: random.Random, liked: list[int], share: float) -> int:
    """Item n is in category n mod CATEGORIES. That is one of `liked` in a `share` of the draws."""
    category = draw.choice(liked) if draw.random() < share else draw.randrange(CATEGORIES)
    return category + CATEGORIES * draw.randrange(ITEMS // CATEGORIES)


def happens(draw: random.Random, logit: float) -> bool:
    return draw.random() < 1 / (1 + math.exp(-logit))


def draw_visit(draw: random.Random, users: list[User], items: list[Item]) -> list[object]:
    """Besides a favourite category, a user has a passing interest that only the history shows."""
    user_id = draw.randrange(USERS)
    user = users[user_id]
    liked = [user.favourite, draw.randrange(CATEGORIES)]
    seen = [draw_item(draw, liked, 0.8) for _ in range(draw.randint(0, 20))]
    item_id = draw_item(draw, liked, 0.5)
    item, category = items[item_id], item_id % CATEGORIES
    time = datetime(2026, 3, 2) + timedelta(seconds=draw.randrange(14 * 24 * 3600))
    interest = 2 * (category in liked) + item.appeal
    click = happens(draw, interest + user.eagerness + 0.5 * (time.hour >= 18) - 2.5)
    buy = click and happens(draw, item.appeal + user.age / 40 - 0.7 * math.log(item.price))
    return [time.isoformat(), f"u{user_id}", f"city{user.city}", user.age if user_id % 10 else "",
            f"i{item_id}", f"c{category}", item.price, "^".join(f"t{tag}" for tag in item.tags),
            "^".join(f"i{n}" for n in seen), "^".join(f"c{n % CATEGORIES}" for n in seen),
            int(click), int(buy),
            round(draw.lognormvariate(2 + interest / 2, 0.5), 1) if click else ""]


def main() -> None:
    if len(sys.argv) != 3 or not sys.argv[1].isdecimal():
        sys.exit(__doc__)
    world = random.Random(0)
    users = [User(world.randrange(CITIES), world.randint(18, 75), world.randrange(CATEGORIES),
                  world.gauss(0, 0.6)) for _ in range(USERS)]
    items = [Item(round(world.lognormvariate(3, 0.8), 2),
                  world.sample(range(TAGS), world.randint(0, 3)), world.gauss(0, 0.8))
             for _ in range(ITEMS)]
    draw = random.Random(sys.argv[2])
    print(HEADER)
    for _ in range(int(sys.argv[1])):
        print(",".join(map(str, draw_visit(draw, users, items))))


if __name__ == "__main__":
    main()
