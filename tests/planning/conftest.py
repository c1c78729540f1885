import pytest

import tsgraft
from tsgraft.data.retail import retail_frame


@pytest.fixture(scope="session")
def sales():
    return retail_frame(items=12, days=420, ahead=0)[["date", "sku", "region", "units"]]


@pytest.fixture(scope="session")
def model(sales):
    return tsgraft.fit(
        sales, model="ridge", horizon=14, context=56, id_column="sku", static_covariates=["region"]
    )
