"""These commands list and measure OpenCL devices."""

import textwrap
from typing import Any

import click

from clstream.cli import flags
from clstream.errors import InputError
from clstream.units import show_bytes


@click.command()
def devices() -> None:
    """List OpenCL devices, and try a kernel on each."""
    from clstream.device import discovery

    faults = []
    for device in discovery.devices():
        faults.append(device.fault())
        verdict = f"CANNOT RUN KERNELS: {faults[-1]}" if faults[-1] else "builds and runs kernels"
        shared = ", shared with the host" * device.shares_memory
        details = (
            f"{device.kind}, on {device.platform}\n"
            f"{show_bytes(device.memory)} of memory{shared}; "
            f"buffers up to {show_bytes(device.max_buffer)}\n"
            f"{'has' if device.doubles else 'no'} float64; {verdict}"
        )
        click.echo(f"{device.index:<3}{device.name}\n{textwrap.indent(details, '   ')}")
    if all(faults):
        raise InputError("No device can run a kernel. Update its driver, or install another.")


@flags.command("device")
def probe(**options: Any) -> None:
    """Measure a device's rate for each kind of transfer."""
    from clstream.device import discovery, probe
    from clstream.options import parse_options

    click.echo(str(probe.probe(discovery.choose(parse_options(flags.given(options)).device))))
