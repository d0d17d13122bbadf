"""Writes Cube profiles with a value for each rank, as Score-P does. It shares no code with the product."""

import io
import struct
import tarfile

import numpy as np


def write_cube(folder, ranks, regions, ranks_a_host=None, inclusive=()):
    """`regions` maps `main/f` to its metrics, callers first. A value is a number, or one for each rank.

    Cube orders an inclusive metric by breadth, so one fits only a tree in which that is the same order.
    """
    paths, names = list(regions), list(dict.fromkeys(name for each in regions.values() for name in each))
    members, xml = {}, ['<?xml version="1.0" encoding="UTF-8"?>', '<cube version="4.4"><metrics>']
    for number, name in enumerate(names):
        kind, unit = "INCLUSIVE" if name in inclusive else "EXCLUSIVE", "sec" if name == "time" else "occ"
        xml.append(
            f'<metric id="{number}" type="{kind}"><disp_name>{name}</disp_name><uniq_name>{name}</uniq_name>'
            f"<dtype>DOUBLE</dtype><uom>{unit}</uom><url></url><descr></descr></metric>"
        )
        values = np.array([np.broadcast_to(regions[path].get(name, 0), ranks) for path in paths], "<f8")
        index = struct.pack(f"<ihbi{len(paths)}i", 1, 0, 1, len(paths), *range(len(paths)))
        members[f"{number}.index"] = b"CUBEX.INDEX" + index
        members[f"{number}.data"] = b"CUBEX.DATA" + values.tobytes()
    xml.append("</metrics><program>")
    for number, name in enumerate(path.rpartition("/")[2] for path in paths):
        xml.append(
            f'<region id="{number}" mod="app.c" begin="{number + 1}" end="-1"><name>{name}</name>'
            f"<mangled_name>{name}</mangled_name><paradigm>{'mpi' if name[:4] == 'MPI_' else 'compiler'}"
            "</paradigm><role>function</role><url></url><descr></descr></region>"
        )
    depths = [path.count("/") for path in paths]
    for number, (depth, following) in enumerate(zip(depths, [*depths[1:], 0], strict=True)):
        xml.append(f'<cnode id="{number}" calleeId="{number}">' + "</cnode>" * (depth - following + 1))
    xml.append('</program><system><systemtreenode Id="0"><name>machine</name><class>machine</class>')
    step = ranks_a_host or ranks
    for host, first in enumerate(range(0, ranks, step), 1):
        xml.append(f'<systemtreenode Id="{host}"><name>node {host}</name><class>node</class>')
        xml += (
            f'<locationgroup Id="{rank}"><name>MPI Rank {rank}</name><rank>{rank}</rank><type>process</type>'
            f'<location Id="{rank}"><name>Master thread</name><rank>0</rank><type>thread</type></location>'
            "</locationgroup>"
            for rank in range(first, min(first + step, ranks))
        )
        xml.append("</systemtreenode>")
    members["anchor.xml"] = "\n".join([*xml, "</systemtreenode></system></cube>"]).encode()
    folder.mkdir(parents=True)
    with tarfile.open(folder / "profile.cubex", "w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
