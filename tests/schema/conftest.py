import pytest
from pydantic import create_model


@pytest.fixture(params=["model", "schema"])
def parameters_for(request):
    """Makes the parameters `x: type_`, once as a Pydantic model and once as its JSON Schema."""

    def make(type_, name="x"):
        model = create_model("Parameters", **{name: type_})
        return model if request.param == "model" else model.model_json_schema()

    return make
