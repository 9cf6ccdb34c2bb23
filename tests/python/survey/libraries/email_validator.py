import dns.resolver
from address import API
from email_validator import EmailNotValidError, validate_email


def case_syntax():
    try:
        validate_email("ada@@example.com", check_deliverability=False)
    except EmailNotValidError as error:
        return validate_email("Ada@Bücher.Example.com", check_deliverability=False).ascii_email, str(error)


def refused_deliverability():
    resolver = dns.resolver.Resolver()
    resolver.nameservers, resolver.port = ["127.0.0.1"], int(API.rpartition(":")[2])
    return validate_email("ada@example.com", dns_resolver=resolver).normalized
