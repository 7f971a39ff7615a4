"""Product exports, as shops' systems write them."""

import gzip

import polars as pl
import pytest

import spectrarec as sr
from spectrarec.errors import DataWarning, InputError
from tests.support import listed, log_of

SHOPIFY = """\
Handle,Title,Body (HTML),Vendor,Type,Tags,Published,Option1 Name,Option1 Value,Variant SKU,\
Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,Variant Price,\
Image Src,Status
shirt,Shirt,"<p>Soft,
cotton</p>",Acme,Tops,"men, sale",TRUE,Size,S,'0017,shopify,0,deny,20.00,a.jpg,active
shirt,,,,,,,,M,'0018,shopify,4,deny,22.00,,
shirt,,,,,,,,,,,,,,b.jpg,
mug,Mug,,Acme,Home,,TRUE,Title,Default Title,M1,,0,deny,8.50,,active
hat,Hat,,Zed,Tops,sale,TRUE,Title,Default Title,H1,shopify,-2,continue,15.00,,active
coat,Coat,,Zed,Tops,,TRUE,Size,S,C1,shopify,9,deny,90.00,,draft
coat,,,,,,,,M,C2,shopify,9,deny,90.00,,
"""
WOOCOMMERCE = """\
ID,Type,SKU,Name,Published,Visibility in catalog,Description,In stock?,Stock,Backorders allowed?,\
Sale price,Regular price,Categories,Tags,Parent
10,variable,tee,Tee,1,visible,A tee,1,,0,,,"Clothing > Tops, Sale",cotton,
11,variation,tee-s,Tee - S,1,visible,,0,0,0,,20,,,tee
12,variation,,Tee - M,1,visible,,1,parent,0,15,20,,,id:10
13,simple,cap,Cap,'-1,visible,,1,5,0,,9,"Clothing > Hats\\, caps",,
14,simple,pot,Pot,1,visible,,backorder,0,notify,,12,Home,,
"""
FEED = """\
<?xml version="1.0" encoding="ISO-8859-1"?>
<rss xmlns:g="http://base.google.com/ns/1.0" version="2.0"><channel><title>Shop</title>
<item><g:id>a</g:id><title>Thé vert</title><g:price>1,200.00 USD</g:price><g:brand>Leaf</g:brand>
<g:availability>in_stock</g:availability><g:product_type>Drinks &gt; Tea</g:product_type>
<g:shipping><g:price>5 USD</g:price></g:shipping></item>
<item><g:id>b</g:id><title>Cup</title><g:price>4.50 USD</g:price>
<g:availability>out of stock</g:availability></item>
</channel></rss>
"""


@pytest.fixture
def file(tmp_path):
    def write(content, name="products.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def bought(*items):
    return sr.read_events({"user_id": ["u"] * len(items), "item_id": [*items]})


def rows(catalogue, *roles):
    cells = zip(*(catalogue.role(role).objects for role in roles), catalogue.in_stock, strict=True)
    return dict(zip(catalogue.ids.text, cells, strict=True))


@pytest.mark.parametrize(
    "names",
    [
        {},
        {
            "Handle": "URL handle",
            "Variant SKU": "SKU",
            "Variant Inventory Qty": "Inventory quantity",
            "Variant Inventory Tracker": "Inventory tracker",
            "Variant Inventory Policy": "Continue selling when out of stock",
            "Variant Price": "Price",
        },
    ],
)
def test_shopifys_variants_inherit_and_keep_their_own_stock(file, names):
    text = SHOPIFY
    for old, new in names.items():
        text = text.replace(old, new)
    assert rows(sr.read_items(file(text), bought("0018", "M1")), "title", "brand", "price") == {
        "0017": ("Shirt - S", "Acme", 20, False),
        "0018": ("Shirt - M", "Acme", 22, True),
        "C1": ("Coat - S", "Zed", 90, False),
        "C2": ("Coat - M", "Zed", 90, False),
        "H1": ("Hat", "Zed", 15, True),
        "M1": ("Mug", "Acme", 8.5, True),
    }


def test_the_id_is_the_column_that_the_log_uses(file):
    by_handle = sr.read_items(file(SHOPIFY), bought("shirt", "coat"))
    assert rows(by_handle, "title", "price")["shirt"] == ("Shirt", 22, True)
    assert not rows(by_handle, "title")["coat"][1]
    assert sr.read_items(file(SHOPIFY), bought("Shirt - M", "Mug")).roles["id"] == "Variant Name"
    assert sr.read_items(file(WOOCOMMERCE), bought("tee-s", "pot")).roles["id"] == "SKU"


def test_woocommerce(file):
    catalogue = sr.read_items(file(WOOCOMMERCE), bought(12, 14))
    assert rows(catalogue, "category", "price") == {
        "10": ("Clothing > Tops, Sale", None, True),
        "11": ("Clothing > Tops, Sale", 20, False),
        "12": ("Clothing > Tops, Sale", 20, True),
        "13": ("Clothing > Hats\\, caps", 9, False),
        "14": ("Home", 12, True),
    }
    members = catalogue.role("category").members
    assert [sorted(members(n)) for n in ("sale", "Clothing>tops", "hats, caps", "clothing")] == [
        [0, 1, 2],
        [0, 1, 2],
        [3],
        [0, 1, 2, 3],
    ]


def test_the_variations_of_a_woocommerce_draft_are_not_on_sale(file):
    draft = sr.read_items(file(WOOCOMMERCE.replace("Tee,1,", "Tee,-1,")))
    assert [*draft.in_stock] == [False, False, False, False, True]


def test_a_google_feed_as_xml_and_as_text(file):
    text = (
        "id\ttitle\tprice\tbrand\tavailability\tproduct_type\n"
        "a\tThé vert\t1200.00 USD\tLeaf\tpreorder\tDrinks > Tea\n"
        "b\tCup\t4.50 USD\t\tout_of_stock\t\n"
    )
    for content in (FEED.encode("latin-1"), text):
        assert rows(sr.read_items(file(content)), "title", "price", "brand", "category") == {
            "a": ("Thé vert", 1200, "Leaf", "Drinks > Tea", True),
            "b": ("Cup", 4.5, None, None, False),
        }


def test_movielens(file):
    for content in (
        'movieId,title,genres\n1,"Up, Up (1995)",Comedy|Drama\n2,It: Two (1990),Drama\n',
        "1::Up, Up (1995)::Comedy|Drama\n2::It: Two (1990)::Drama\n",
    ):
        catalogue = sr.read_items(file(content))
        assert catalogue.titles == ["Up, Up (1995)", "It: Two (1990)"]
        assert sorted(catalogue.role("category").members("drama")) == [0, 1]


def test_a_table_is_the_same_however_it_is_saved(file, tmp_path):
    table = pl.DataFrame({"sku": ["007", "8"], "name": ["Café", "Tè"], "price": [1.5, 1200.0]})
    table.write_excel(tmp_path / "a.xlsx")
    table.write_parquet(tmp_path / "a.parquet")
    sources = [
        *(table, table.to_pandas(), table.to_dicts(), *tmp_path.iterdir()),
        file(
            "Export of today\r\n\r\nsku;name;price\r\n8;Tè;1.200,00 €\r\n007;Café;1,50 €\r\n;;\r\n"
            "Total;;1.201,50 €"
        ),
        file(table.write_csv().encode("utf-16"), "b.csv"),
        file(gzip.compress(table.write_ndjson().encode()), "c.jsonl.gz"),
    ]
    for source in sources:
        assert rows(sr.read_items(source), "title", "price") == {
            "007": ("Café", 1.5, True),
            "8": ("Tè", 1200, True),
        }


def test_any_column_can_be_named_for_a_role():
    table = {"Nr": [1, 2], "Ware": ["a", "b"], "Lager": [0, 3], "stock": ["?", "?"]}
    named = sr.read_items(table, columns={"id": "nr", "title": "Ware", "stock": "Lager"})
    assert rows(named, "title") == {"1": ("a", False), "2": ("b", True)}
    assert sr.read_items(table, columns={"id": "Nr", "stock": "none"}).in_stock.all()


def test_a_quantity_is_stock_only_if_it_is_a_count():
    assert sr.read_items({"id": [1, 2], "quantity": ["0 g", "1 l"]}).in_stock.all()
    assert [*sr.read_items({"id": [1, 2], "quantity": ["0", "1"]}).in_stock] == [False, True]


@pytest.mark.parametrize(
    ("table", "columns", "message"),
    [
        ({"id": ["x"], "ref": ["a"]}, {}, "like 'x', and the log's like 'a'.*id=ref"),
        ({"id": ["a"], "ref": ["x"]}, {"id": "ref"}, "No id of the catalogue is in the log"),
        ({"colour": ["red"]}, {}, "--items-column id=NAME"),
        ({"id": ["a"], "stock": ["ask us"]}, {}, "'ask us', in the column 'stock'"),
        ({"id": ["a", "b"], "stock": [0, 0]}, {}, "every product is out of stock"),
        ({"id": ["a"]}, {"title": "Name"}, "no column 'Name'"),
        ({"id": ["a"]}, {"colour": "id"}, "'colour' is no role"),
        ({"id": ["1.23E+12"]}, {}, "rounded by a spreadsheet"),
        ({"id": []}, {}, "lists no products"),
    ],
)
def test_a_bad_catalogue_is_refused_with_its_cause(table, columns, message):
    with pytest.raises(InputError, match=message):
        sr.create("popular").fit(
            bought("a"), items=sr.read_items(table, bought("a"), columns=columns)
        )


def test_an_unclear_price_is_unknown_and_reported():
    with pytest.warns(DataWarning, match="'on request'"):
        catalogue = sr.read_items({"id": ["a", "b"], "price": ["on request", "$3"]})
    assert catalogue.role("price").objects == [None, 3]


def test_items_on_one_side_only_are_counted_and_listed(tmp_path):
    log = log_of("u a buy", "v b buy", "w b buy", "w c buy")
    items = {"id": ["new", "c", "a"], "title": ["New", "C", "A"], "stock": [1, 0, 1]}
    sr.create("popular").fit(log, items=items).save(tmp_path)
    model = sr.load(tmp_path)
    assert model.describe()["catalogue"] == {
        "items": 3,
        "only_in_catalogue": 1,
        "only_in_log": 1,
        "out_of_stock": 1,
        "columns": {"id": "id", "title": "title", "stock": "stock"},
    }
    lists = model.recommend("guest", show="title")
    assert (listed(lists), [*lists["title"]]) == (["b", "a", "new"], [None, "A", "New"])


def test_a_private_catalogue_makes_a_private_model(file, tmp_path):
    (path := file("id,margin\na,3\n")).chmod(0o600)
    sr.create("popular").fit(bought("a"), items=path).save(tmp_path / "model")
    assert {p.stat().st_mode & 0o077 for p in (tmp_path / "model").glob("catalogue*")} == {0}
