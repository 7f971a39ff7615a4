"""The usual column names of product exports: Shopify, WooCommerce, Google Merchant, MovieLens."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import field_validator

from spectrarec.data.cells import plain_name
from spectrarec.data.reading.names import USUAL_NAMES
from spectrarec.data.reading.options import ReadOptions
from spectrarec.options import option
from spectrarec.text import quoted

ROLES = ("id", "title", "description", "category", "brand", "tags", "price", "stock")
VARIANT_NAME = "Variant Name"  # made from a product's title and a variant's options
# For each, in order of preference. Those after `stock` are not roles, and only say what is on sale.
_NAMES = {
    "id": "itemid productid id "
    + " ".join(USUAL_NAMES["item"])
    + " variantid handle urlhandle itemgroupid code variantbarcode barcode gtin ean upc mpn",
    "title": "title producttitle itemtitle name productname itemname posttitle bezeichnung titel",
    "description": "description productdescription itemdescription bodyhtml body shortdescription "
    "summary beschreibung",
    "category": "category categories categoryname categorycode categoryid producttype type "
    "productcategory productcategoryname googleproductcategory genres genre department kategorie",
    "brand": "brand brands brandname brandid vendor manufacturer maker marke hersteller",
    "tags": "tags tag keywords labels",
    "price": "price variantprice regularprice unitprice listprice saleprice preis",
    "stock": "availability instock isinstock stockstatus available isavailable stock stocklevel "
    "stockquantity stockqty variantinventoryqty inventoryquantity inventory totalinventoryqty "
    "onhand unitsinstock quantityavailable bestand lagerbestand",
    "quantity": "quantity qty",
    "sold_out": "outofstock isoutofstock soldout issoldout discontinued isdiscontinued archived",
    "published": "published publishedononlinestore status poststatus active isactive enabled "
    "visibilityincatalog",
    "tracker": "variantinventorytracker inventorytracker",
    "oversold": "variantinventorypolicy continuesellingwhenoutofstock backordersallowed backorders",
    "handle": "handle urlhandle",
    "options": "option1value option2value option3value",
}
_USUAL = {kind: names.split() for kind, names in _NAMES.items()}


def usual_columns(kind: str, columns: Iterable[str]) -> list[str]:
    """Those of a table's columns that have a usual name of this kind, the likeliest first."""
    names = _USUAL[kind]
    own = [column for column in columns if plain_name(column) in names]
    return sorted(own, key=lambda column: names.index(plain_name(column)))


class ItemOptions(ReadOptions):
    header: Literal["auto", "yes", "no"] = "yes"
    columns: dict[str, str] = option({}, "The column for a role, or `none`.")

    def expected_names(self) -> list[str]:
        return [*self.columns.values(), *(name for names in _USUAL.values() for name in names)]

    @field_validator("columns")
    @classmethod
    def _known_roles(cls, columns: dict[str, Any]) -> dict[str, Any]:
        if unknown := columns.keys() - ROLES:
            raise ValueError(f"{quoted(unknown)} is no role. The roles are {quoted(ROLES)}")
        return columns
