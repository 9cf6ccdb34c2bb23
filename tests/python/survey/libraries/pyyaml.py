import yaml


def case_reading_and_writing():
    settings = yaml.safe_load("base: &base {retries: 3, since: 2027-01-02}\nlive:\n  <<: *base\n  name: Zoë\n")
    return repr(settings), yaml.safe_dump(settings, allow_unicode=True)
