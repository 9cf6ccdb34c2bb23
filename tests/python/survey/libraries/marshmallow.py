from marshmallow import Schema, fields, validate


class Order(Schema):
    email = fields.Email(required=True)
    total = fields.Decimal(as_string=True, validate=validate.Range(min=0))
    due = fields.DateTime()


def case_schemas():
    order = Order().load({"email": "ada@example.com", "total": "1.10", "due": "2027-01-02T03:04:05Z"})
    return Order().dump(order), Order().validate({"email": "ada", "total": -1, "other": 1})
