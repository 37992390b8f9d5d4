//! Reading, changing and showing a cap on memory.

use cugate_core::cap::{Cap, Size, View};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

#[test]
fn sizes_are_read_as_people_type_them_and_survive_a_variable_and_shared_memory() {
    let typed =
        [(" 8 GiB", 8 * GIB), ("8192", 8192), ("50%", 40 * GIB), ("12.5 %", 10 * GIB), ("33.3333%", 27_306 * MIB)];
    for (text, bytes) in typed {
        let size = Size::parse(text).unwrap();
        assert_eq!((size.bytes(80 * GIB), Size::parse(&size.exact())), (bytes, Ok(size)), "{text}");
        let cap = Cap { ceiling: Some(size), revision: 7, ..Cap::new(Some(size), false) };
        assert_eq!((cap.strict, Cap::from_words(cap.to_words(), 7)), (text.contains('%'), cap), "{text}");
    }
    for bad in ["101%", "-1%", "half", "%"] {
        assert!(Size::parse(bad).unwrap_err().to_string().contains('%'), "{bad}");
    }
}

#[test]
fn only_a_small_bare_number_is_doubted() {
    assert!(Size::doubt("8192").unwrap().contains("8192MiB") && Size::doubt(" 8").unwrap().contains("8GiB"));
    assert_eq!(["8192B", "0", "4294967296", "50%"].map(Size::doubt), [None, None, None, None]);
}

#[test]
fn a_user_stays_within_what_the_operator_set() {
    let own = Cap::new(Some(Size::Bytes(GIB)), false).changed("20GiB", false, &[]).unwrap();
    let imposed = own.changed("8GiB", true, &[]).unwrap();
    let lowered = imposed.changed("10%", false, &[80 * GIB]).unwrap();
    assert!(lowered.strict && lowered.changed("8GiB", false, &[]).is_ok_and(|cap| cap.strict && cap.revision == 4));
    for (text, gpus) in [("9GiB", &[][..]), ("none", &[]), ("", &[]), ("1%", &[]), ("10%", &[80 * GIB, 140 * GIB])] {
        assert!(lowered.changed(text, false, gpus).unwrap_err().contains("8.0 GiB"), "{text}");
    }
    assert!(imposed.changed("none", true, &[]).unwrap().changed("1TiB", false, &[]).is_ok());
}

#[test]
fn a_view_never_shows_more_than_the_gpu_has() {
    assert_eq!(View::new(4, 1, 80, 70), View { total: 4, used: 1, free: 3 });
    assert_eq!(View::new(4, 1, 80, 2), View { total: 4, used: 1, free: 2 });
    assert_eq!(View::new(99, 1, 80, 70), View { total: 80, used: 1, free: 70 });
    assert_eq!(View::new(4, 6, 80, 70), View { total: 4, used: 4, free: 0 });
}
