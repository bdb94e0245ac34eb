"""One type for a column whose batches differ."""

import pyarrow as pa

from recordcache.errors import InputError


def wider_type(name: str, first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """The wider of two types, or text if there is none. `name` is the column's, for the message."""
    try:
        both = [pa.schema({name: kind}) for kind in (first, second)]
        return pa.unify_schemas(both, promote_options="permissive").types[0]
    except pa.ArrowException:
        if pa.types.is_nested(first) or pa.types.is_nested(second):
            raise InputError(
                f"the column {name!r} is {first} in some rows and {second} in others; give it one type, or leave it out"
            ) from None
        return pa.string()
