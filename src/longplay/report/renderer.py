"""Fill the HTML templates. All text is escaped unless a template says otherwise."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

templates = Environment(
    loader=PackageLoader("longplay.report"), autoescape=True, undefined=StrictUndefined
)


def render(name: str, **values: Any) -> str:
    return templates.get_template(name).render(**values)
