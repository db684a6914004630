"""The feedback that an event's name stands for, such as 1 for `view` and 10 for `purchase`."""

import shlex
from collections.abc import Mapping

import polars as pl

from longplay.datasets.columns.cells import as_words, read_ids
from longplay.datasets.columns.missing import blanked
from longplay.datasets.files.table import Table


def _worth(weight: float, *names: str) -> dict[str, float]:
    return dict.fromkeys(as_words(pl.Series(" ".join(names).split())), weight)


# Each group has the common names first, which include those of Amazon Personalize and Gorse. Then
# come lines for Google Analytics 4, Segment, Snowplow and Shopify, where they have names to add.

#: Events that show a list of items, none of which the user has chosen yet.
LIST_EVENTS = _worth(
    0.0,
    "impression impressions shown ranking",
    "view_item_list view_promotion view_search_results",
    "Product_List_Viewed Product_List_Filtered Promotion_Viewed Viewed_Product_Category",
    "list_view promo_view",
    "collection_viewed search_submitted",
)
EVENTS = {
    **LIST_EVENTS,
    **_worth(
        0.0,
        "skip dislike remove_from_cart remove_from_wishlist",
        "refund",
        "Product_Removed Removed_Product Product_Removed_from_Wishlist",
        "Order_Refunded Order_Cancelled",
        "trns_error",
        "product_removed_from_cart",
    ),
    **_worth(
        1.0,
        "view viewed page_view pv detail click clicked play listen watch read like",
        "view_item select_item select_promotion select_content screen_view",
        "Product_Viewed Viewed_Product Product_Clicked Promotion_Clicked page screen",
        "product_view list_click promo_click link_click page_ping",
        "page_viewed",
    ),
    **_worth(
        3.0,
        "add_to_cart cart fav favorite favourite wishlist bookmark star",
        "add_to_wishlist view_cart",
        "Product_Added Added_Product Cart_Viewed Product_Added_to_Wishlist",
        "Wishlist_Product_Added_to_Cart Product_Shared Cart_Shared Product_Reviewed",
        "add_to_basket",
        "product_added_to_cart",
    ),
    **_worth(
        5.0,
        "checkout start_checkout",
        "begin_checkout add_shipping_info add_payment_info",
        "Checkout_Started Checkout_Step_Viewed Checkout_Step_Completed Payment_Info_Entered",
        "Order_Updated",
        "checkout_step",
        "checkout_contact_info_submitted checkout_address_info_submitted",
        "checkout_shipping_info_submitted payment_info_submitted",
    ),
    **_worth(
        10.0,
        "purchase purchased buy order transaction",
        "in_app_purchase",
        "Order_Completed Completed_Order",
        "transaction_item",
        "checkout_completed",
    ),
}
#: Answers to a question that has two.
ANSWERS = {
    **_worth(1.0, "true yes y up thumbs_up thumb_up 👍 like liked"),
    **_worth(0.0, "false no n down thumbs_down thumb_down 👎 dislike disliked"),
}
#: The feedback that a word stands for, unless --weights says otherwise. Words are folded.
WORDS = ANSWERS | EVENTS


def with_weights(usual: Mapping[str, float], weights: Mapping[str, float]) -> dict[str, float]:
    given = pl.Series(list(weights), dtype=pl.String)
    return {**usual, **dict(zip(as_words(given), weights.values(), strict=True))}


def names_in(table: Table, column: str) -> pl.Series:
    """The distinct names in a column, in order of appearance."""
    return blanked(read_ids(table, column).unique(maintain_order=True)).drop_nulls()


def likes_above_views(table: Table, column: str) -> dict[str, float]:
    """A like is 1 beside dislikes, but beside views it has to count for more than they do."""
    words = set(as_words(names_in(table, column)))
    viewed = any(EVENTS.get(word) == 1 for word in words - ANSWERS.keys())
    likes = sorted(word for word in words if ANSWERS.get(word) == 1)
    return dict.fromkeys(likes if viewed else [], EVENTS["favourite"])


def read_event_names(
    table: Table, column: str, weights: Mapping[str, float], needed: pl.Series
) -> pl.Series:
    """Each row's feedback. One error lists all the names without a weight in the `needed` rows."""
    words, cells = with_weights(WORDS, weights), read_ids(table, column)
    names = cells.drop_nulls().unique()
    values = as_words(names).replace_strict(words, default=None, return_dtype=pl.Float64)
    if len(weightless := blanked(names.filter(values.is_null())).drop_nulls()):
        unknown = cells.is_in(weightless.implode()) & needed
        table.refuse(column, unknown, _question(cells.filter(unknown).unique().sort(), weights))
    return cells.replace_strict(names, values, default=None, return_dtype=pl.Float64)


def _question(names: pl.Series, given: Mapping[str, float]) -> str:
    pairs = [f"{name}={weight:g}" for name, weight in given.items()]
    for word, name in dict(zip(as_words(names), names, strict=True)).items():
        # A comma or an equals sign would split the option. The folded word has neither.
        plain = name.isprintable() and not {*name} & {*",="}
        pairs.append(f"{name if plain else word}=1")
    return (
        "is a kind of event with no weight. Say what each such kind is worth, where an impression "
        f"is 0, a view 1 and a purchase 10: --weights {shlex.quote(','.join(pairs))} "
        "(or, to count all rows alike, give --columns feedback=none)."
    )
