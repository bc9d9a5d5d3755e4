"""Counting in whole pieces, as both compiled engines do."""


def pieces(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return pieces(count, size) * size


def count_chunks(rows: int, batch_size: int, chunk_rows: int) -> tuple[int, int]:
    """In all the rows, and in each whole batch."""
    (batches, left), in_batch = divmod(rows, batch_size), pieces(batch_size, chunk_rows)
    return batches * in_batch + pieces(left, chunk_rows), in_batch
