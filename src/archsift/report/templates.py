"""The templates of the page and the figures."""

import jinja2

from archsift.formatting import choice_text, counted, number, shortened

ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("archsift.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
ENVIRONMENT.filters |= {
    function.__name__: function for function in (choice_text, counted, number, shortened)
}
ENVIRONMENT.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
