import attrs


@attrs.frozen(order=True)
class Item:
    title: str
    count: int = attrs.field(default=1, converter=int, validator=attrs.validators.gt(0))


def case_classes():
    try:
        Item("lamp", 0)
    except ValueError as error:
        return attrs.asdict(attrs.evolve(min(Item("lamp"), Item("desk")), count="3")), str(error)
