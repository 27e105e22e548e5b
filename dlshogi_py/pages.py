"""Pages that need no other file, from the templates in this package."""

from typing import Any


def render_page(template: str, **values: Any) -> bytes:
    import jinja2  # only the commands that write a page need it

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dlshogi_py", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template(template).render(values).encode("utf-8", "replace")
