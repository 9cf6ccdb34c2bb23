import phonenumbers


def case_numbers():
    numbers = [phonenumbers.parse("020 7946 0018", "GB"), phonenumbers.parse("+49 30 901820")]
    style = phonenumbers.PhoneNumberFormat.INTERNATIONAL
    return [(phonenumbers.format_number(number, style), phonenumbers.is_valid_number(number)) for number in numbers]
