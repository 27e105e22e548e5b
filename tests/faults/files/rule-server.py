#!/usr/bin/env python3
"""One game on loopback under the 24-point rule. Black, the client, has 31 points and may declare.
Usage: rule-server.py PORT. Prints the client's answer."""

import socket
import sys

E = " * "
ROWS = [
    "+OU+RY+UM+RY+UM" + E + "+KI" * 3,
    "+KI" + "+GI" * 4 + E * 4,
    *[E * 9] * 5,
    E * 4 + "-OU" + E * 4,
    E * 9,
]
LINES = [
    "BEGIN Game_Summary",
    "Protocol_Version:1.2",
    "Game_ID:g1",
    "Name+:me",
    "Name-:you",
    "Your_Turn:+",
    "To_Move:+",
    "BEGIN Time",
    "Time_Unit:1sec",
    "Total_Time:0",
    "Byoyomi:2",
    "END Time",
    "BEGIN Position",
    *(f"P{n}{row}" for n, row in enumerate(ROWS, 1)),
    "P+" + "00FU" * 3,
    "P-" + "00FU" * 15 + "00KY" * 4 + "00KE" * 4,
    "+",
    "END Position",
    "Entering_King_Rule:CSARule24",
    "END Game_Summary",
]
with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as server:
    link = server.accept()[0].makefile("rw", newline="\n")
    for text in ("LOGIN:me OK\n" + "\n".join(LINES), "START:g1"):
        link.readline()
        print(text, file=link, flush=True)
    print(answer := link.readline().strip())
    print(
        "%KACHI,T0\n#JISHOGI\n#WIN" if answer == "%KACHI" else f"{answer},T0\n#CHUDAN",
        file=link,
        flush=True,
    )
    link.readline()
