"""What `send` says about tokens and money."""

from paceline.cli.words import plural
from paceline.jobs.runs import Run
from paceline.jobs.spending import Spend, describe
from paceline.operations.spending import Quote


def spent(run: Run, uncertain: bool = False) -> list[str]:
    """The run's totals. `uncertain` says that some calls may have been billed without a reply."""
    budget = run.budget
    if not run.spending:
        return []
    lines = [f"{run.spending}."]
    if budget and not run.counts.running and (unknown := budget.reserved.of(budget.unit)) > 1e-6:
        lines.append(
            f"  Up to {describe(unknown, budget.unit)} more may have been billed for calls that "
            "reported no usage. The budget counts that as spent."
        )
    elif uncertain:
        lines.append("  Calls whose replies were lost may have been billed too.")
    if budget and budget.margins:
        lines.append(
            f"  Calls to {', '.join(budget.margins)} used more tokens than their requests allow "
            "for, so later ones reserved more. Set max_tokens_per_call on the target."
        )
    return lines


def estimate(quote: Quote) -> list[str]:
    """What a dry run expects its rows to cost."""
    read, written = (describe(n, "tokens") for n in (quote.input_tokens, quote.output_tokens))
    if quote.input_tokens and quote.unbounded:
        money = f", for at least {describe(quote.money, 'money')}" if quote.money else ""
        lines = [
            f"They would read about {read}{money}. {plural(quote.unbounded, 'request')} set no "
            "max_tokens, so there is no estimate of the output."
        ]
    elif quote.input_tokens:
        total = Spend(quote.input_tokens + quote.output_tokens, quote.money)
        lines = [f"They would read about {read} and write at most {written}: up to about {total}."]
    elif quote.money:
        lines = [f"They would cost {describe(quote.money, 'money')}."]
    else:
        return []
    if not quote.money:
        lines.append("For an estimate of the money, give the target a `price`.")
    if quote.with_steps:
        lines.append("That is for the first step only.")
    return lines
