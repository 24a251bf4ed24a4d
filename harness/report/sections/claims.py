"""All the papers' claims in one table."""

from collections import Counter
from collections.abc import Iterable, Sequence

from harness.analysis.claims import ClaimResult, ClaimStatus, select_claims
from harness.analysis.leaderboards import Leaderboard
from harness.report.document import Block, Column, Heading, Note, Row, Table
from harness.report.formatting import SEEDS_COLUMN, UNCONVERGED_NOTE, format_count, join_words
from harness.report.sections.comparisons import (
    BASELINE_COLUMN,
    SINGLE_RUN_NOTE,
    VARIANT_COLUMN,
    build_comparison_cells,
    choose_decimal_places,
    format_treatment_name,
    get_compared_names,
)
from harness.report.titles import LeaderboardTitles

CLAIMS_ANCHOR_ID = "claims"

_METHOD_NOTE = (
    "A claim is smaller or larger if the paper's figure is outside the measured interval, and "
    "contradicted if the whole interval has the opposite sign. Each is judged at the largest "
    "budget that has three seeds, or else at the one with the most. The papers trained for longer, "
    "so a status applies only to the budget in its row."
)


def select_claims_by_recipe(leaderboards: Sequence[Leaderboard]) -> dict[bool, list[ClaimResult]]:
    """Returns the claims by whether their recipe is an earlier one, current recipes first.

    `leaderboards` must list larger budgets first. No list in the result is empty.
    """
    claims_by_recipe = {}
    for is_earlier in False, True:
        claims = select_claims(
            leaderboard
            for leaderboard in leaderboards
            if leaderboard.is_earlier_recipe == is_earlier
        )
        if claims:
            claims_by_recipe[is_earlier] = claims
    return claims_by_recipe


def format_status_counts(claims: Iterable[ClaimResult]) -> str:
    """Returns text such as `3 reproduced, 1 smaller`."""
    counts = Counter(claim.status for claim in claims)
    return ", ".join(f"{counts[status]} {status.value}" for status in ClaimStatus if counts[status])


def _build_row(claim: ClaimResult, titles: LeaderboardTitles) -> Row:
    _, baseline_name = get_compared_names(claim.comparison)
    return {
        Column("Study"): claim.study.membership.study,
        VARIANT_COLUMN: format_treatment_name(claim.comparison, claim.study),
        BASELINE_COLUMN: baseline_name,
        Column("Leaderboard", is_condition=True): titles.format_title(claim.leaderboard),
        SEEDS_COLUMN: str(claim.comparison.difference.seed_count),
        **build_comparison_cells(claim.comparison, choose_decimal_places(claim.study.comparisons)),
    }


def _build_claim_blocks(
    claims: Sequence[ClaimResult], titles: LeaderboardTitles, table_name: str
) -> list[Block]:
    totals = f"Of {format_count(len(claims), 'claim')}: {format_status_counts(claims)}."
    is_any_unconverged = any(claim.comparison.is_unconverged for claim in claims)
    note = UNCONVERGED_NOTE if is_any_unconverged else ""
    table = Table.from_rows(
        [_build_row(claim, titles) for claim in claims],
        name=table_name,
        caption=join_words("Published differences beside measured ones.", totals, note),
    )
    return [totals, table, Note(note)] if note else [totals, table]


def build_claims_section(
    leaderboards: Sequence[Leaderboard], titles: LeaderboardTitles
) -> list[Block]:
    """Returns a table for the current recipes and one for earlier recipes, where there are claims.

    `leaderboards` must list larger budgets first.
    """
    claims_by_recipe = select_claims_by_recipe(leaderboards)
    if not claims_by_recipe:
        return []
    blocks: list[Block] = [
        Heading(2, "The papers' claims", is_collapsed=True, anchor_id=CLAIMS_ANCHOR_ID),
        Note(f"{SINGLE_RUN_NOTE} {_METHOD_NOTE}"),
    ]
    if claims := claims_by_recipe.get(False):
        blocks += _build_claim_blocks(claims, titles, "claims")
    if earlier_claims := claims_by_recipe.get(True):
        blocks.append(Heading(3, "With earlier recipes", is_collapsed=bool(claims)))
        blocks += _build_claim_blocks(earlier_claims, titles, "claims-earlier-recipe")
    return blocks
