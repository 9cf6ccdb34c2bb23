def refused_import():
    import psycopg

    return psycopg.__version__
