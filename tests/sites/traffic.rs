use std::collections::BTreeMap;

use super::*;

type Entries = BTreeMap<(u32, u32), f64>;

/// The ranks, and the bytes in each direction.
fn traffic(file: impl AsRef<[u8]>, format: &str, name: &str) -> Result<(u32, Entries), Error> {
    let traffic =
        rankwise_api::read_traffic(file.as_ref(), (format, name), None, &Control::default())?
            .profile
            .traffic;
    let mut entries: Entries =
        traffic.entries().map(|(src, dst, bytes)| ((src.0, dst.0), bytes)).collect();
    if traffic.is_symmetric() {
        entries.extend(entries.clone().into_iter().map(|((src, dst), bytes)| ((dst, src), bytes)));
    }
    Ok((traffic.rank_count(), entries))
}

#[test]
fn every_format_gives_the_recorded_entries() {
    for case in cases("matrices.json") {
        let name = case["file"].as_str().unwrap();
        let outcome = traffic(data(name), "", name);
        assert_eq!(outcome.is_ok(), case["valid"], "{name}: {outcome:?}");
        let Ok((ranks, entries)) = outcome else { continue };
        let listed = |key: &str| {
            serde_json::from_value::<Vec<(u32, u32, f64)>>(case[key].clone()).unwrap_or_default()
        };
        let both =
            listed("pairs").into_iter().flat_map(|(a, b, bytes)| [(a, b, bytes), (b, a, bytes)]);
        let expected: Entries =
            both.chain(listed("directed")).map(|(src, dst, bytes)| ((src, dst), bytes)).collect();
        assert_eq!(
            (ranks.into(), &entries),
            (case["ranks"].as_u64().unwrap(), &expected),
            "{name}"
        );
        match traffic(data(name), "", "") {
            Ok(by_content) => assert_eq!(by_content, (ranks, entries), "{name}"),
            unsure => refused(unsure, "one of: csv, mat"),
        }
    }
}

#[test]
fn a_file_reads_alike_however_it_is_saved() {
    let directed = (4, Entries::from([((0, 1), 5.0), ((3, 1), 7.5)]));
    let undirected =
        (4, Entries::from([((0, 1), 5.0), ((1, 0), 5.0), ((1, 3), 7.0), ((3, 1), 7.0)]));
    for (format, expected, file) in [
        ("csv", &directed, "0,1,2\n3,1,7.5\n0,1,3"),
        (
            "csv",
            &directed,
            "\u{feff}sep=;\r\nRun 12 of \
             2024;;\r\n\r\nBytes;Note;To;FROM\r\n5;\"a;b\";1;0\r\n;;;\r\n7.5;;1;3\r\n",
        ),
        ("csv", &directed, "Source rank\tDest rank\tTotal bytes\r0\t1\t5\r3\t1\t7.5\r"),
        ("csv", &directed, ",src,dst,weight\n0,0,1,5\n1,3,1,7.5\n"),
        ("csv", &directed, "\tsrc\tdst\tweight\n0\t0\t1\t5\n1\t3\t1\t7.5\n"),
        (
            "csv",
            &directed,
            "# dst src bytes\n1.0e+00 0.0e+00 5.0e+00\n1.0e+00 3.0e+00 7.5e+00 # late\n",
        ),
        ("csv", &directed, "\"a\",\"b\",\"c\"\n\"0\",\"1\",\"5\"\n\"3\",\"1\",\"7.5\"\n"),
        ("csv", &directed, "src,dst,bytes\n0,1,5\nsrc,dst,bytes\n3,1,7.5\n"),
        ("csv", &directed, "Traffic from LAMMPS\n# bytes from rank i to rank j\n0,1,5\n3,1,7.5\n"),
        (
            "csv",
            &directed,
            "src,dst,bytes,src_host,dst_host,op\n0,1,5,n1,n2,a;b\n3,1,7.5,n2,n1,\"x,y\"\n",
        ),
        (
            "csv",
            &directed,
            "src_node,src_rank,dst_node,dst_rank,avg_bytes,Total bytes \
             (B)\n9,0,9,1,1,5\n9,3,9,1,1,7.5\n",
        ),
        ("csv", &directed, "Bytes,SenderID,ReceiverID\nB,-,-\n5,0,1\n7.5,3,1\n"),
        ("csv", &directed, "id\tsrc\tdst\tbytes\tcount\n\t0\t1\t5\t3\n1\t3\t1\t7.5\t\n"),
        ("", &directed, "Receiving rank, Sending rank, Bytes\n1,0,5\n1,3,7.5\n"),
        ("", &directed, "sending rank,receiving rank,messages,bytes sent\n0,1,9,5\n3,1,9,7.5\n"),
        ("", &directed, "src;dst;bytes\n0;1;5.000\n3;1;7.5\n"),
        ("", &directed, ",V1,V2,V3,V4\n1,0,5,0,0\n2,0,0,0,0\n3,0,0,0,0\n4,0,7.5,0,0\n"),
        ("mat", &directed, "a b c d\n0 0 5 0 0\n1 0 0 0 0\n2 0 0 0 0\n3 0 7.5 0 0\n"),
        ("mat", &directed, "0 5 0 0 \r\n\r\n0\t0 0 0\n0 0 9 0\n0 7.5 0 0"),
        ("mat", &directed, "Bytes sent\n,0,1,2,3\n0,0,5,0,0\n1,0,0,0,0\n2,0,0,0,0\n3,0,7.5,0,0\n"),
        ("mat", &directed, "0;1;2;3\n0;5;0;0\n0;0;0;0\n0;0;0;0\n0;7.5;0;0\n"),
        ("mat", &directed, "r0 r1 r2 r3\nr0 0 5 0 0\nr1 0 0 0 0\nr2 0 0 0 0\nr3 0 7.5 0 0\n"),
        ("metis", &undirected, "% made\r\n\r\n4 2 1\r\n2 5\r\n1 5 4 7\r\n\r\n2 7\r\n\r\n"),
        (
            "metis",
            &undirected,
            "My graph\n4,2,111,2\n\n1,1,1,2,5\n\n1,1,1,1,5,4,7\n\n1,1,1\n\n1,1,1,2,7\n",
        ),
        ("grf", &undirected, "0 4 4 0 010 1 5 1 2 5 0 7 3 0 1 7 1"),
        (
            "grf",
            &undirected,
            "My graph\r\n0\r\n4\t4\r\n1\t111\r\n4 1 1 7 2\r\n1 1 1 5 2\r\n3 1 0\r\n2 1 2 7 4 5 \
             1\r\n",
        ),
        ("grf", &undirected, "0\n4 4\n0 110\n10 1 5 30\n30 2 5 10 7 20\n40 0\n20 1 7 30\n"),
    ] {
        assert_eq!(traffic(file, format, "").as_ref(), Ok(expected), "{file:?}");
    }
    for (name, file) in
        [("a.mat", "0 5 0 0\n0 0 0 0\n0 0 0 0\n0 7.5 0 0\n"), ("a", "0 1 5\n3 1 7.5\n")]
    {
        assert_eq!(
            traffic(format!("# bytes from i to j\nRun of today\n{file}"), "", name).unwrap(),
            directed
        );
    }
    refused(traffic("0,5,7\n5,0,9\n7,9,0\n", "", "sheet.csv"), "one of: csv, mat");
    refused(traffic(",a,b\n0,0,5\n1,3,0\n", "", "sheet.csv"), "one of: csv, mat");
    assert_eq!(traffic("0,1,2\n3,1,7.5\n0,1,3\n", "", "sheet.csv").unwrap(), directed);
    // A first row may count up and still be traffic.
    assert_eq!(
        traffic("0 1\n3 0\n", "mat", "").unwrap().1,
        Entries::from([((0, 1), 1.0), ((1, 0), 3.0)])
    );
    assert_eq!(
        traffic("0,5,0,0\n0,0,0,0\n0,0,0,0\n0,7.5,0,0\n", "", "sheet.csv").unwrap(),
        directed
    );
}

#[test]
fn what_is_wrong_or_unclear_is_named() {
    for (format, file, cause) in [
        ("csv", "0,x,5\n1,2,3", "line 1: expected a rank, found \"x\""),
        ("csv", "0,1,5\n1,2,1,024", "line 2: expected 3 cells"),
        ("csv", "0;1;1,5", "found \"1,5\""),
        ("csv", "0,1,5\n#REF!,2,3", "found \"#REF!\""),
        ("csv", "0,1,5\n1,,3", "line 2: expected a rank"),
        ("csv", "0,1,5\nTotal,,5", "line 2: expected a rank"),
        ("csv", "0,NA,NA\n1,2,3", "line 1: expected a rank"),
        ("csv", "bytes,one,other\n5,0,1", "may be a header of another order"),
        ("csv", "src,dst,avg_bytes,max_bytes\n0,1,2,3", "or a header that names those"),
        ("csv", "0,1\n1,2", "line 1: expected 3 cells"),
        ("csv", "0,1,-5", "not a number of bytes"),
        ("csv", "0,1,nan", "not a number of bytes"),
        ("csv", "0,4000000000,5", "beyond the limit"),
        ("csv", "src,dst,bytes\n", "no row"),
        ("csv", "0;1;250.000\n1;2;900", "the point in \"250.000\" may separate thousands"),
        ("csv", "0;1.000;5", "may separate thousands"),
        ("mat", "0;\"1.500\"\n7;0", "may separate thousands"),
        ("mtx", "%%MatrixMarket matrix coordinate real general\n2;2;1\n1;2;1.500", "thousands"),
        ("mat", ",a,b\n1,0,5\n2,7,0\n3,1,1\n", "3 rows of 2 numbers"),
        ("mat", "a,b,c\n0,5,1\n5,0,1\n", "2 rows of 3 numbers"),
        ("mat", "0 1 5\n1 0 5\n", "2 rows of 3 numbers"),
        ("mat", "0 5\n5 0\n1 1\n", "line 3: the matrix has more rows"),
        ("mat", "0 -5\n5 0\n", "line 1: -5.0 is not a number of bytes"),
        ("metis", "3 2 1\n2 5\n1 4 3 7\n2 7\n", "vertex 2 lists 1 with weight 4"),
        ("metis", "3 2\n2\n0 3\n2\n", "line 3: vertex 0 is out of range"),
        ("metis", "3 4\n2\n1 3\n2\n", "the header gives 4 edges, but the file has 2"),
        ("metis", "4000000 30000000\n2\n", "vertex 1 lists 2"),
        ("grf", "0\n3 2\n0 000\n1 1\n1 0\n", "ends after 2 of its 3 vertices"),
        ("grf", "0\n2 1\n0 000\n1 1\n1 0\n", "an edge is two"),
        ("grf", "0\n2 2\n1 000\n1 0\n1 1\n", "lists 0, which is no vertex"),
        ("", "hello", "name the format, one of: mtx, csv, prof, mat, metis, grf"),
    ] {
        refused(traffic(file, format, ""), cause);
    }
}
