def some(count):
    return count.n > 0
