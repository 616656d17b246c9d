//! What the timing readers make of job logs and tables.

use rankwise_api::rules::tune::Size;

use crate::tuning::read;

fn osu(interface: &str, rows: &str) -> String {
    format!("# OSU {interface} Allreduce Latency Test v7.4\n# Size   Avg Latency(us)\n{rows}\n")
}

fn imb(title: &str, benchmark: &str, processes: &str) -> String {
    format!(
        "{title}\n# Benchmarking {benchmark}\n# #processes = {processes}\n\
         #bytes #repetitions t_min[usec] t_max[usec] t_avg[usec]\n1024 1000 1.00 3.00 2.00\n"
    )
}

fn times(file: &str) -> Vec<f64> {
    read(file).unwrap().iter().map(|row| row.microseconds.unwrap()).collect()
}

#[test]
fn the_size_of_reduce_scatter_follows_the_version_of_imb() {
    for (title, size) in [
        ("# Intel (R) MPI Benchmark Suite V3.2.2, MPI-1 part", Size::Key(1024)),
        ("# Intel (R) MPI Benchmarks 4.1, MPI-1 part", Size::Key(1024)),
        ("# Intel (R) MPI Benchmarks 2018 Update 1, MPI-1 part", Size::Key(1024)),
        ("# Intel(R) MPI Benchmarks 2019 Update 6, MPI-1 part", Size::Block(1024)),
        ("# Intel(R) MPI Benchmarks 2021.7, MPI-1 part", Size::Block(1024)),
    ] {
        assert_eq!(read(&imb(title, "Reduce_scatter", "8")).unwrap()[0].size, size, "{title}");
        assert_eq!(read(&imb(title, "Allgather", "8")).unwrap()[0].size, Size::Block(1024));
    }
    let error = read(&imb("", "Reduce_scatter", "8")).unwrap_err();
    assert!(error.contains("does not give its version"), "{error}");
}

#[test]
fn an_imb_section_may_list_its_rank_order() {
    let file = imb("", "Bcast", "4; rank order (rowwise):\n#  0  2\n#  1  3");
    assert_eq!(read(&file).unwrap()[0].comm_size, Some(4));
}

#[test]
fn a_launcher_may_put_the_rank_before_each_line() {
    for tag in ["[0] ", "[ 12] ", " 0: ", "[1,0]<stdout>:"] {
        let lines = osu("MPI", "8  2.50");
        let file: String = lines.lines().map(|line| format!("{tag}{line}\n")).collect();
        assert_eq!(times(&file), [2.5], "{tag}");
    }
}

#[test]
fn only_the_tables_of_mpi_count() {
    let tables =
        [("NCCL-CUDA", "8 1.00"), ("MPI", "8 2.00"), ("OpenSHMEM", "8 3.00"), ("MPI-ZE", "8 4.00")];
    let file = tables.map(|(interface, row)| osu(interface, row)).concat();
    assert_eq!(times(&file), [2.0, 4.0]);
    let rows = read(&file).unwrap();
    assert_eq!([&rows[0].others[0].1, &rows[1].others[0].1], ["host", "ze"]);
}

#[test]
fn an_osu_log_of_several_rank_counts_is_refused() {
    for note in ["Processes: N", "+ mpirun -np N osu_allreduce", "# Running on N ranks"] {
        let run = |ranks| format!("{}\n{}", note.replace('N', ranks), osu("MPI", "8 2.50"));
        assert_eq!(times(&(run("4") + &run("4"))), [2.5, 2.5]);
        let error = read(&(run("4") + &run("16"))).unwrap_err();
        assert!(error.contains("16 ranks above this table and 4"), "{error}");
    }
}

#[test]
fn a_table_may_have_no_decimals() {
    assert_eq!(times(&osu("MPI", "8 2\n16 31")), [2.0, 31.0]);
}

#[test]
fn a_point_that_may_separate_thousands_is_refused_where_it_changes_a_ratio() {
    let table = |other: &str| format!("algorithm;latency_us\nring;1.250\ndefault;{other}\n");
    for other in ["900", "900,5"] {
        assert!(read(&table(other)).unwrap_err().contains("may separate thousands"));
    }
    assert_eq!(times(&table("2.500")), [1.25, 2.5]);
    assert_eq!(times(&table("900.5")), [1.25, 900.5]);
}
