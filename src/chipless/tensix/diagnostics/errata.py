"""The sums that Wormhole's accumulator would have got wrong."""

from collections.abc import Iterable

from chipless.machine.faults import Fault
from chipless.machine.native_clocks import NativeEngine
from chipless.tensix import rules
from chipless.tensix.model.card import Card
from chipless.tensix.model.matrix_unit import Erratum

_FIX = 'use fidelity="HiFi3", at which this is much rarer, or fp32_dest=False. Blackhole is free of it.'


def report_errata(card: Card, errata: Iterable[Erratum]) -> None:
    for address, site, value in errata if card.grid.chip.arithmetic.misnormalizes else ():
        message = f"a sum cancels almost to zero, and Wormhole makes it {value:g}"
        engine = card.memory.engines[NativeEngine.number_at(address) - 1]
        Fault(rules.ACCUMULATOR_ERRATUM, message, _FIX).report(card.log, engine, card.simulation.runtime.sites[site])
