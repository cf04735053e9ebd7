import datetime
import re
import zipfile
from math import inf, nan

import numpy as np
import openpyxl
import pandas as pd
import pytest
from samples import ROOT

from problems.errors import InputError
from problems.readers.load import read_definition
from problems.readers.tables.measurements import read_conditions

UNITS = 'time_unit = "min"\nunit = "mM"'
PROBLEM = """t_end = 2000
reactions = [{ equation = "A -> B", k = "k1 * exp(-300 / T)" }]
temperature = "T"
species = { A = 1, B = 0, C = 0, T = 300 }
parameters = { total = "A + B", flux = "k1 * A", k2 = 1 }
[learn]
unknown = { k1 = 3 }
"""
PLAIN = {"t": [1, 2], "A": [0.74, 0.5]}
REPEATED = {"t": [1, 1, 2, 2], "A": [0.74, 0.7, 0.5, 0.52]}
WITH_SD = PLAIN | {"sigma(A)": [0.01, 0.02]}


@pytest.fixture
def read(tmp_path):
    """A table is text with | between its lines, or a workbook's rows by sheet."""

    def data(table, top=UNITS, keys="", problem=PROBLEM):
        name = "data.csv" if isinstance(table, str) else "data.xlsx"
        if isinstance(table, str):
            (tmp_path / name).write_text(table.replace("|", "\n"), encoding="utf-8")
        elif table is not None:
            workbook(table).save(tmp_path / name)
        path = tmp_path / "mine.toml"
        path.write_text(f'{top}\n{problem}data = "{name}"\n{keys}', encoding="utf-8")
        return read_definition(path).learn.data

    return data


def workbook(sheets):
    """A cell may be a pair of a value and its format. A range such as "B1:C1" is merged."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row, cells in enumerate(rows, 1):
            if isinstance(cells, str):
                sheet.merge_cells(cells)
                continue
            for column, cell in enumerate(cells, 1):
                value, form = cell if isinstance(cell, tuple) else (cell, None)
                written = sheet.cell(row, column, value)
                written.number_format = form or written.number_format
    return book


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (f"time,{headings}|1,0.74,0.7|2,0.5,0.52", REPEATED)
            for headings in ("A,A", "A,A.1", "A_1,A_2", "A1,A2", "a rep 1,a rep 2", "A (1),A (2)")
        ),
        ("t,A (µM),A (µM).1|1,740,700|2,500,520", REPEATED),
        ("t,A,|,rep 1,rep 2|1,0.74,0.7|2,0.5,0.52", REPEATED),
        ("t,A_1,A_2,mean|1,0.74,0.7,0.72|2,0.5,0.52,0.51", REPEATED),
        ("t,replicate,A|1,1,0.74|1,2,0.7|2,1,0.5|2,2,0.52", REPEATED),
        ("t,A_1,A_2,SD|1,0.74,0.7,1|2,0.5,0.52,2", REPEATED | {"sigma(A)": [1, 1, 2, 2]}),
        ("t,A,sd,A,sd|1,0.74,1,0.7,2|2,0.5,3,0.52,4", REPEATED | {"sigma(A)": [1, 2, 3, 4]}),
        *(
            (f"t,A,{heading}|1,0.74,0.01|2,0.5,0.02", WITH_SD)
            for heading in ("A_sd", "A (SD)", "sd(A)", "SD A", "sd", "A std. dev.", "A_sem", "±")
        ),
        ("t,A_sd,A_mean|1,0.01,0.74|2,0.02,0.5", WITH_SD),
        ("t,A,|min,mean,sd|1,0.74,0.01|2,0.5,0.02", WITH_SD),
        ("t;A|1;0,74 ± 0,01|2;0,5+/-0,02", WITH_SD),
        ("t,A (µM),A_sd|1,740,10|2,500,20", WITH_SD),
        ("t,A (M),A sd (µM)|1,0.00074,10|2,0.0005,20", WITH_SD),
        ("time,analyte,value,sd|1,A,0.74,0.01|2,A,0.5,0.02", WITH_SD),
        ("Day,Monday|species,rep,t,conc (µM)|A,1,1,740|A,2,1,700|A,1,2,500|A,2,2,520", REPEATED),
        (
            "time species value|1 A 0.74|2 A 0.5|1 total 0.9",
            PLAIN | {"total": [0.9, nan]},
        ),
        (
            "t,name,value,unit,note|1,A,740,µM,|2,A,0.5,mM,A|2,T,27,°C,",
            PLAIN | {"T": [nan, 300.15]},
        ),
        ("t,A|00:01:00,0.74|0:02:00,0.5", PLAIN),
        ("time (mm:ss),A|01:00,0.74|02:00,0.5", PLAIN),
        ("time [hh:mm],A|00:01,0.74|00:02,0.5", PLAIN),
        ("t;A|0;1|25:00:01,5;2|0:00:30;3", {"t": [0, 1500.025, 0.5], "A": [1, 2, 3]}),
        ("t,A|1,2|inf,3", {"t": [1, inf], "A": [2, 3]}),
        ("Seconds,A|60,0.74|120,0.5", PLAIN),
        ("TIME_S,A / mol m-3|60,0.74|120,0.5", PLAIN),
        ("TIME (MIN),a (mMOL/L),B (MICROMOLAR)|1,2,3000", {"t": [1], "A": [2], "B": [3]}),
        ("t (Min),A [umol/L]|1,740|2,500", PLAIN),
        ("t/h,A (molecules/cm3)|0.1,6.02214076e17", {"t": [6], "A": [1]}),
        ("t,T (°C),T_sd|1,27,0.5", {"t": [1], "T": [300.15], "sigma(T)": [0.5]}),
        ("t,T (deg F),T_sd|1,212,9", {"t": [1], "T": [373.15], "sigma(T)": [5]}),
        ("t,total (µM),flux (µM/s)|1,500,50", {"t": [1], "total": [0.5], "flux": [3]}),
        ("t,total (mV)|1,500", {"t": [1], "total": [500]}),
        ("t,A,C|1,0.74,<LOD|2,0.5,< 0.01|3,BLQ,>100", PLAIN),
    ],
)
def test_a_table_as_a_laboratory_keeps_it_gives_these_readings(read, text, expected):
    data = read(text)
    assert list(data) == list(expected)
    np.testing.assert_allclose(list(data.values()), list(expected.values()), rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *(
            (f"t,{names}|1,2,3", "unknown column")
            for names in ("A,A2", "A_0,A", "A_1,A_3", "C,A_1")
        ),
        *((f"t,{name}|1,2", "unknown column") for name in ("A in water", "A/V0", "A/b", "value")),
        ("t,A,A (CV)|1,2,3", "two columns, 'A' and 'A (CV)'"),
        ("t,A,time,C|1,2,3,4", "stand for t"),
        ("t,A,|1,2,3", "has no heading"),
        ("t,A,C,sd|1,2,3,4", "of one species or of all"),
        ("t,A,C_sd|1,2,3", "no readings of C"),
        ("t,A,A_sd|1,2,0", "line 2, column A_sd: a standard deviation must be positive"),
        ("t,A,A_sd|1,2,0.1|2,3,", "line 3, column A_sd: a standard deviation must be"),
        ("t,A,A_sd (%)|1,2,3", "is relative"),
        ("t,A,A,sem|1,2,3,4", "error of a mean"),
        ("t,A,A,A,sd,sd|1,2,3,4,5,6", "3 column(s) of readings and 2 of errors"),
        ("t,species,value|1,A,2|1,D,3", "line 3: unknown species 'D'"),
        ("t,species,value|1,A,2|1,,3", "line 3 does not say what it measures"),
        ("t,species,value (mM),unit|1,A,2,µM", "line 2 is in mM and in µM"),
        ("t,species,value,condition|1,A,2,hot|1,A,3,cold", "tells cold from hot"),
        ("t,A|01:30,2", "may be hours or minutes"),
        ("t (mm:ss),A|25:30:00,2", "has hours, under mm:ss"),
        ("t,A|00:01:00,2|5,1", "line 3, column t: '5' stands among clock times"),
        ("t (hh:mm:ss),A|0.5,2", "heads plain numbers"),
        ("t,A|2024-01-01 10:00:00,2", "time since the start"),
        ("Age,A|1,2", 'time_column = "Age"'),
        ("t,A|1,<LOD", "no readings"),
        ("t (m),A|1,2", "is in m, which does not convert to min"),
        *(
            (f"t,A ({unit})|1,2", "does not convert to mM")
            for unit in ("g/L", "mm", "OD", "9**9**9**9", "mM^9^9^9^9")
        ),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read(text)


BOTH = PLAIN | {"B": [0.26, 0.5]}


def in_two_groups(heading, first, second):
    return f"t,{heading},A|1,{first},0.74|1,{second},0.7|2,{first},0.5|2,{second},0.52"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (f"Time,Analyte,Concentration,{heading}|1,A,740,uM|2,A,500,uM", PLAIN)
            for heading in ("Concentration units", "UoM", "Einheit", "ConcUnit", "dim", "note", "")
        ),
        ("t,A,B,unit|1,740,260,µM|2,0.5,0.5,mmol/L", BOTH),
        ("t,unit,A,B|1,µM,740,260|2,,500,500", BOTH),
        ("t,unit,A,unit,B,unit|60,s,740,µM,0.26,mM|2,min,500,µM,5e-4,M", BOTH),
        ("unit,t,unit,A,unit,B|s,60,µM,740,mM,0.26|s,120,µM,500,mM,0.5", BOTH),
        ("t,A,B,A_unit,time unit|60,740,0.26,µM,s|120,500,0.5,µM,s", BOTH),
        ("t,A (mM),B,unit|1,0.74,260,[µM]|2,0.5,500,[µM]", BOTH),
        ("t,,A|60,s,0.74|120,s,0.5", PLAIN),
        ("t,A,sd,unit|1,740,10,µM|2,0.5,0.02,mM", WITH_SD),
        ("t,A,unit,sd,sd unit|1,0.74,mM,10,µM|2,0.5,mM,20,µM", WITH_SD),
        ("t,A,unit|1,740 ± 10,µM|2,500 ± 20,µM", WITH_SD),
        ("t,Zeiteinheit,species,value|60,s,A,0.74|2,min,A,0.5", PLAIN),
        ("t,A,B|# s,µM,mM|60,740,0.26|120,500,0.5", BOTH),
        ("# t A B|# [s] [uM] [mM]|60 740 0.26|120 500 0.5", BOTH),
        ("t,A,B|# time in s; all concentrations are in µM|60,740,260|120,500,500", BOTH),
        ("t A B|# A in uM, B in mM|1 740 0.26|2 500 0.5", BOTH),
        ("Units: µM|t,A,B|1,740,260|2,500,500", BOTH),
        ("t,A,A|,mean,sd|min,µM,µM|1,740,10|2,500,20", WITH_SD),
        ("sample,t,A|units,s,µM|S1,60,740|S2,120,500", PLAIN),
        *(
            (f"t,{headings}|1,A,740|2,A,500|1,B,260|2,B,500", BOTH)
            for headings in (
                "species,C (µM)",
                "Stoff,c / µM",
                "name,y [uM]",
                "measurement,conc (uM)",
            )
        ),
        ("t,species,C,C_sd|1,A,0.74,0.01|2,A,0.5,0.02", WITH_SD),
        ("t,species,C|1,C,0.74|2,C,0.5", {"t": [1, 2], "C": [0.74, 0.5]}),
        ("t,sample,C|1,A,0.74|2,B,0.5", {"t": [1, 2], "C": [0.74, 0.5]}),
        ("t,species,stat,value|1,A,mean,0.74|2,A,mean,0.5", PLAIN),
        ("t,A,a_sd|1,0.74,0.01|2,0.5,0.02", WITH_SD),
        ("t (H),A (Millimolar)|0.5,1", {"t": [30], "A": [1]}),
        ("t (ms),A (mMol/L)|6e4,0.74|12e4,0.5", PLAIN),
        ("t (Ms),A|6e-5,0.74|12e-5,0.5", PLAIN),
        ("elapsed time (hh:mm),A|08:00,1|09:30,2", {"t": [480, 570], "A": [1, 2]}),
        ("date,t,A|2024-01-05,0:01:00,0.74|2024-01-05,0:02:00,0.5", PLAIN),
        ("date,t,A,sample,by|5.1.2024,1,0.74,17,Ed|6.1.2024,2,0.5,18,MM", PLAIN),
        ("t,A,note|1,0.74,added 5 mM of B|2,0.5,error", PLAIN),
        ("t,A,Status,QC,spot|1,0.74,error,y,1a|2,0.5,ok,n,B1", PLAIN),
        ("Interval (s),30|Enzyme (nM): 5|t,A|1,0.74|2,0.5", PLAIN),
        ("t (ks),A|0.06,0.74|0.12,0.5", PLAIN),
        ("t,A,note|1,0.74,>5 min late|2,0.5,x10b", PLAIN),
        ("t,A,clock,sex|1,0.74,10:31,F|2,0.5,10:32,F", PLAIN),
        *(
            (in_two_groups(*column), REPEATED)
            for column in [
                ("Replicate", "a", "b"),
                ("biological replicate", 1, 2),
                ("run", "rep 1", "rep 2"),
                ("condition", "cold", "cold"),
            ]
        ),
        ("t,Probe,A|1,S1a,0.74|1,S1b,0.7|2,S2a,0.5|2,S2b,0.52", REPEATED),
        ("t,Bemerkung,A|1,ok,0.74|1,trüb,0.7|2,ok,0.5|2,ok,0.52", REPEATED),
        ("t,rep,well,A|1,1,A1,0.74|1,2,A2,0.7|2,1,A1,0.5|2,2,A2,0.52", REPEATED),
    ],
)
def test_what_stands_beside_the_numbers_is_used_or_harmless(read, text, expected):
    data = read(text)
    assert list(data) == list(expected)
    np.testing.assert_allclose(list(data.values()), list(expected.values()), rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *(
            (in_two_groups(heading, "cold", "hot"), "tells cold from hot")
            for heading in ("Conditions", "Ansatz", "sample", "note", "")
        ),
        (in_two_groups("additive", "", "salt"), "tells salt from the rest"),
        (in_two_groups("batch", 1, 2), "tells 1 from 2"),
        (in_two_groups("pH", 5, 7), "unknown column 'pH'"),
        ("t,sample,A|1,WT_1,1|1,KO_1,2|2,WT_2,3|2,KO_2,4", "tells KO from WT"),
        ("t,rep,bath,A|1,1,ice,1|1,2,oil,2|2,1,ice,3|2,2,oil,4", "tells ice from oil"),
        ("bath,t,A|ice,1,1|ice,3,2|oil,2,3|oil,4,4", "tells ice from oil"),
        ("bath,t,A|ice,1,1|,2,2|,3,2|oil,1,3|,2,4|,3,4", "tells ice from oil"),
        ("bath,t,A|ice,,|,1,1|,2,2|oil,,|,1,3|,2,4", "tells oil from"),
        ("t,A|# ice|1,1|2,2|# oil|1,3|2,4", "a comment tells ice from oil"),
        ("t,A|# 25 C|1,1|2,2|# 37 C|1,3|2,4", "a comment tells 25 C from 37 C"),
        (",ice,,oil,|t,A,B,A,B|1,1,2,3,4", "line 1 tells ice from oil"),
        ("t,A,A|,ice,oil|1,1,2", "two columns"),
        *(
            (in_two_groups(heading, "mean", word), f"marks the row as '{word}'")
            for heading, word in [("statistic", "sd"), ("type", "CV"), ("sample", "SEM")]
        ),
        (in_two_groups("Kennwert", "MW", "Stabw"), "tells MW from Stabw"),
        (in_two_groups("replicate", 1, "mean"), "marks the row as 'mean'"),
        ("t,A,what|1,0.01,sd|2,0.01,sd", "marks the row as 'sd'"),
        *(
            (f"t,A,{heading}|1,2,|2,3,{cell}", f"line 3: '{cell}' in the column '{heading}' may")
            for heading, cell in [
                ("flag", "<"),
                ("qualifier", "BLQ"),
                ("prep", "10x"),
                ("dilution", "1:10"),
                ("scale", "log10"),
                ("exclude", "yes"),
                ("bath", "37 °C"),
            ]
        ),
        ("t,A,note|1,2,|2,3,this one in µM", "line 3 mentions µM"),
        ("t,A|# values are x1000|1,2", "line 2: 'x1000' in a comment may change"),
        ("t,species,C|1,A,2|2,X,3", "line 3: unknown species 'X'"),
        ("t,A,sd|1,2,0.1 mM", "'0.1 mM' is not a number"),
        ("t,A,dim|1,2,M|2,3,M", "line 2 mentions M"),
        ("t,A|1,2|# from here on in hours|2,3", "line 3 mentions hours"),
        (",µM,mM|t,A,B|1,2,3", "line 1 mentions µM"),
        ("t,A,B|min,µM,|1,2,3", "'B' has no unit under it"),
        ("t,A,unit|1,2,µM|2,3,|3,4,nM", "line 3 has no unit"),
        ("t,A,T,unit|1,2,300,K", "may be of A or of T"),
        ("t,Einheit,A|1,Stunden,2", "does not convert to min"),
        ("t,A,unit|1,2,g/L", "does not convert to mM"),
        ("t,species,B|1,A,2|2,C,3", "'B' heads readings of B, but the column 'species' names A"),
        ("t,A,B,b|1,2,3,0.01", "unknown column 'b'"),
        ("t,species,value|1,B,2|1,b,0.01", "line 3: unknown species 'b'"),
        *(
            (f"t,{heading}|1,2", "letter case matters in a prefix")
            for heading in ("A (MM)", "A (PM)", "A / Mmol/L", "total (UM)")
        ),
        ("t (MS),A|1,2", "letter case matters in a prefix"),
        *(
            (f"time (hh:mm),A|{first},1|{second},0.8|{third},0.6", "may be a time of day")
            for first, second, third in [
                ("23:00", "23:30", "00:15"),
                ("09:00", "12:00", "21:00"),
                ("04:00", "23:00", "01:00"),
                ("2:05", "2:15", "2:35"),
            ]
        ),
        ("date,t,A|2024-01-05,0:10:00,1|2024-01-06,2:00:00,2", "may be times of day"),
        ("t,,A|0:10:00,PM,1|2:00:00,PM,2", "may be times of day"),
    ],
)
def test_what_may_change_the_meaning_is_not_passed_over(read, text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read(text)


def test_a_note_names_what_is_passed_over(read, caplog):
    assert read("t,A,Operator,unit|1,740,Ann,µM|# 1.5,9,Ann,µM|2,500,Bob,µM") == PLAIN
    assert caplog.messages == [
        "data.csv: passed over: the column 'Operator'; the comment in line 3."
    ]


def test_a_prefix_keeps_its_letter_case(read):
    in_years = PROBLEM.replace("2000", "1e10")
    for unit, stated, time in [("Myr", "yr", 2e6), ("Gyr", "Myr", 2e3), ("kyr", "Myr", 2e-3)]:
        assert read(f"t ({unit}),A|2,1", f'time_unit = "{stated}"', problem=in_years)["t"] == [time]
    with pytest.raises(InputError, match="does not convert"):
        read("t,A (MIU/mL)|1,2", 'unit = "mIU/mL"')


def test_a_heading_that_names_a_parameter_is_not_a_species_in_another_case(read):
    with pytest.raises(InputError, match="unknown column 'b'"):
        read("t,A,b|1,2,3", problem=PROBLEM.replace("k2 = 1", "b = 1"))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([["t", "A", "B"], ["min", "µM"], [1, 740, 260], [2, 500, 500], "B2:C2"], BOTH),
        ([["t", "A"], [1, 0.74], [None, 0.7], [2, 0.5], [None, 0.52], "A2:A3", "A4:A5"], REPEATED),
        ([["t", "A"], [1, 0.74, 0.7], [2, 0.5, 0.52], "B1:C1"], REPEATED),
        ([["t", "A", "unit"], [1, 740, "µM"], [2, 500], "C2:C3"], PLAIN),
        ([["t", "species", "value"], [1, "A", 0.74], [2, None, 0.5], "B2:B3"], PLAIN),
        ([["t", "A"], [1, 0.74], [], [2, 0.5], "A2:A3", "B2:B3"], PLAIN),
        (
            [["t", "Conc (µM)"], [None, "A", "B"], [1, 740, 260], [2, 500, 500], "A1:A2", "B1:C1"],
            BOTH,
        ),
        ([[None, "Conc (µM)"], ["t", "A", "B"], [1, 740, 260], [2, 500, 500], "B1:C1"], BOTH),
        ([["Time course"], ["t", "A"], [1, 0.74], [2, 0.5], "A1:F1"], PLAIN),
    ],
)
def test_a_merged_cell_stands_for_its_range_but_is_one_reading(read, rows, expected):
    assert read({"data": rows}) == expected


def test_a_stated_sigma_stands_in_for_an_empty_standard_deviation(read):
    data = read("t,A,A_sd|1,2,0.1|2,3,", keys="sigma = { A = 1 }")
    np.testing.assert_array_equal(data["sigma(A)"], [0.1, nan])


def test_only_stated_units_are_converted_to(read):
    assert read("t (h),A (µM),C (umol/L)|1,2,3", top="") == {"t": [1], "A": [2], "C": [3]}
    assert read("t,A (mg/ml)|1,2", top='unit = "g/L"')["A"] == [2]
    assert read("t,A (ppb)|1,2000", top='unit = "ppm"')["A"] == [2]
    assert read("t,A (%)|1,20%", top='unit = "mol%"')["A"] == [20]
    for text, top, cause in [
        ("t,A|0:01:00,2", "", 'time_unit = "min"'),
        ("t,A (counts)|1,2", 'unit = "%"', "does not convert"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(text, top)


def test_degrees_are_not_converted_for_a_problem_that_counts_in_them(read):
    in_celsius = PROBLEM.replace("T = 300", "T = 25")
    with pytest.raises(InputError, match="the problem has T = 25"):
        read("t,T (°C)|1,27", problem=in_celsius)
    assert read("t,T (K)|1,300.15", 'unit = "°C"', problem=in_celsius)["T"] == [27]


def test_a_converted_time_stays_inside_the_span(read):
    assert read(f"t (h),A|{2000 / 60 + 1e-14!r},1")["t"] == [2000]


def test_conditions_are_converted_too(read, tmp_path):
    read("t,A|1,2")
    (tmp_path / "c.csv").write_text("A (µM),T (°C),k2 (1/(M s))\n500,27,1000\n", encoding="utf-8")
    rows = read_conditions(tmp_path / "c.csv", read_definition(tmp_path / "mine.toml"))
    assert rows == {2: {"A": 0.5, "T": 300.15, "k2": 60}}
    (tmp_path / "c.csv").write_text("id,A,unit,T,unit\n1,500,µM,27,°C\n", encoding="utf-8")
    rows = read_conditions(tmp_path / "c.csv", read_definition(tmp_path / "mine.toml"))
    assert rows == {2: {"A": 0.5, "T": 300.15}}


@pytest.mark.parametrize(
    ("heading", "key"), [("AGE", "Age"), ("Age (s)", "Age"), ("Age (s)", "Age (s)")]
)
def test_a_key_names_the_time_column(read, heading, key):
    data = read(f"{heading},A,time|60,2,noon", keys=f'time_column = "{key}"')
    assert data == {"t": [1 if "(s)" in heading else 60], "A": [2]}


def test_readings_beyond_a_limit_are_counted_once(read, caplog):
    for _ in range(2):
        read("t,A,B,C|1,<0.1,<LOD,1|2,0.5,<LOD,")
    (note,) = caplog.messages
    assert "3 readings" in note
    assert "1 of A, 2 of B" in note


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([["Run 7"], [], [None, "time", "A\n(µM)"], [None, 1, 740], [None, 2, "500"]], PLAIN),
        ([["t", "A"], [1, 930], [2, 1.234]], {"t": [1, 2], "A": [930, 1.234]}),
        ([["t", "A"], [datetime.time(0, 1), 0.74], [datetime.timedelta(minutes=2), 0.5]], PLAIN),
        ([["t", "A"], [(1 / 1440, "mm:ss"), 0.74], [(2 / 1440, "[h]:mm:ss"), 0.5]], PLAIN),
        ([["t", "A"], [(1.25, "h:mm:ss"), 1]], {"t": [1800], "A": [1]}),
        ([["t (mm:ss)", "A"], [(1 / 24, "h:mm"), 0.74], [(2 / 24, "h:mm"), 0.5]], PLAIN),
    ],
)
def test_a_workbook_gives_what_it_shows(read, rows, expected):
    assert read({"notes": [["A", "is the substrate"]], "data": rows}) == expected


def test_a_key_chooses_between_sheets(read):
    sheets = {"cold": [["t", "A"], [1, 2]], "hot": [["t", "A"], [1, 3]]}
    assert read(sheets, keys='sheet = "hot"')["A"] == [3]
    for keys, cause in {"": "cold, hot each hold a table", 'sheet = "Hot"': "mean 'hot'"}.items():
        with pytest.raises(InputError, match=cause):
            read(sheets, keys=keys)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("=1+1", "formula in B3 has no stored result"),
        ("#DIV/0!", "line 3, column A"),
        ((0.5, "0%"), "'50%' is not a number"),
        (datetime.date(2024, 1, 5), "In place of a date"),
    ],
)
def test_a_cell_of_a_workbook_that_is_no_reading_is_refused(read, cell, cause):
    with pytest.raises(InputError, match=cause):
        read({"data": [["t", "A"], [1, 2], [2, cell]]})


@pytest.mark.parametrize(("size", "cause"), [(1, "does not open"), (50_000_001, "unpacked")])
def test_a_damaged_or_huge_workbook_is_refused(read, tmp_path, size, cause):
    with zipfile.ZipFile(
        tmp_path / "data.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as book:
        book.writestr("xl/workbook.xml", b" " * size)
    with pytest.raises(InputError, match=cause):
        read(None)


def test_the_example_of_the_docs_is_fitted(cli, tmp_path):
    page = (ROOT / "docs" / "tables.md").read_text(encoding="utf-8")
    for name in ("decay.toml", "measured.csv"):
        text = re.search(rf"```{name.partition('.')[2]}\n(.*?)```", page, re.DOTALL)[1]
        (tmp_path / name).write_text(text, encoding="utf-8")
    call = ("run", "--problem", tmp_path / "decay.toml", "--method", "least-squares")
    assert cli(*call, "--out", tmp_path, "--no-figures", "--jobs", 1).code == 0
    fitted = pd.read_csv(next(tmp_path.glob("runs/*/parameters.csv")))
    assert list(fitted.value) == pytest.approx([0.3, 0.1], rel=0.03)
