def write_report(*a, **k):
    pass
