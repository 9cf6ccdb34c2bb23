from jsonschema import Draft202012Validator

SCHEMA = {"$defs": {"id": {"type": "integer"}}, "properties": {"id": {"$ref": "#/$defs/id"}}, "required": ["name"]}


def case_validation():
    Draft202012Validator.check_schema(SCHEMA)
    return sorted(error.message for error in Draft202012Validator(SCHEMA).iter_errors({"id": "7"}))
