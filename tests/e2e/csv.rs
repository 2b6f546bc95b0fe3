//! `selkie.csv`.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

fn read(content: impl AsRef<[u8]>, options: &str) -> Ran {
    let world = World::new();
    world.write("work/t.csv", content);
    world.lua(&format!("print(selkie.json.encode((selkie.csv.read('t.csv', {{ {options} }}))))"))
}

#[test]
fn files_as_spreadsheets_save_them_give_the_same_rows() {
    let expected = json!([{ "name": "Zoë", "note": "a, b; c\nd" }, { "name": "Al", "note": "1,5" }]);
    let comma = "name,note\nZoë,\"a, b; c\nd\"\nAl,\"1,5\"\n";
    let semicolon = "name;note\r\nZoë;\"a, b; c\nd\"\r\nAl;1,5";
    let tabs = "name\tnote\nZoë\t\"a, b; c\nd\"\nAl\t1,5\n";
    let utf16: Vec<u8> = format!("\u{feff}{tabs}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let padded = "Tickets of May,,\n,,\n name , note ,\n\nZoë,\"a, b; c\nd\",\n,,\nAl,\"1,5\",\n,,\n";
    let texts = [
        comma.into(),
        format!("\u{feff}{semicolon}"),
        format!("sep=;\n{semicolon}"),
        format!("Report\n\n{tabs}"),
        padded.into(),
    ];
    for content in texts.into_iter().map(String::into_bytes).chain([utf16]) {
        assert_eq!(read(&content, "").json(), expected, "{}", String::from_utf8_lossy(&content));
    }
    assert_eq!(
        read("text\nyes; or no\nmaybe\n", "").json(),
        json!([{ "text": "yes; or no" }, { "text": "maybe" }])
    );
    assert_eq!(read("", "").json(), json!([]));
}

#[test]
fn what_is_ambiguous_or_broken_is_said_and_an_option_settles_it() {
    let cases: [(&[u8], &str, &str, Value); 5] = [
        (
            b"ann,31\nbo,45\n",
            "whether row 1 (ann, 31) is the header",
            "header = { 'n', 'age' }",
            json!({ "n": "ann", "age": "31" }),
        ),
        (
            b"Made:,today\na,b,c,d,e\n1,2,3,4,5\n",
            "far fewer cells",
            "header = 2",
            json!({ "a": "1", "b": "2", "c": "3", "d": "4", "e": "5" }),
        ),
        (b"a,b;c\nx,y;z\n", "parted by ',' or by ';'", "delimiter = ';'", json!({ "a,b": "x,y", "c": "z" })),
        (b"name\nZo\xeb\n", "row 2 is not UTF-8", "encoding = 'windows-1252'", json!({ "name": "Zoë" })),
        (b"a,a\nx,y\n", "has \"a\" twice", "header = false", json!(["a", "a"])),
    ];
    for (content, message, option, first) in cases {
        read(content, "").fails(message);
        assert_eq!(read(content, option).json()[0], first);
    }
    read("a,b\nx,\"open\ny,z\n", "").fails("row 2 opens a quote that is never closed");
    read(format!("a,b\n{}x,y,z\n", "x,y\n".repeat(60)), "").fails("row 62 (x, y, z) has more cells");
}

#[test]
fn a_title_a_header_and_a_single_column_are_never_mistaken_for_each_other() {
    for content in ["title\nHome | Acme\nBlog | Acme\n", "name\nKoch, Jo\nMeier, Eva\n", "tags\na;b\nc;d\n"] {
        read(content, "").fails("it could be one column");
        assert_eq!(read(content, r"delimiter = '\t'").json()[0].as_object().unwrap().len(), 1);
    }
    for content in ["Report,Q3,\n,,\nid,text,who\n1,x,y\n", "text,\nfoo,note\nbar,\nbaz,x\n"] {
        read(content, "").fails("is the header");
    }
    for content in [
        ",Report,\n,id,text\n,1,ok\n",
        "Report\nid;text\n1;ok\n",
        "id,text\n1,ok\n2,\"a|b\nc|d\ne|f\ng|h\"\n",
    ] {
        assert_eq!(read(content, "").json()[0]["text"], "ok", "{content}");
    }
    let late = format!("a,b,\n{}x,y,z\n", "x,y,\n".repeat(60));
    assert_eq!(read(late, "").json()[60]["column 3"], "z");
}

#[test]
fn amounts_and_a_lone_header_are_copied_unchanged() {
    for content in ["a,b\n", "a,b\n\"-1,234.50\",-5%\n-$5.00,-1e-3\n"] {
        let world = World::new();
        world.write("work/t.csv", content);
        world.lua("selkie.csv.write('t.csv', (selkie.csv.read('t.csv')))").ok();
        assert_eq!(world.read("work/t.csv"), content);
    }
}

#[test]
fn writing_keeps_the_columns_order_and_makes_no_formula() {
    let world = World::new();
    world.write("work/in.csv", "zone,amount\nnorth,-3.5\n");
    world
        .lua(
            r#"local rows = selkie.csv.read("in.csv")
            rows[1].label, rows[2] = "=HYPERLINK(1)", { zone = " @x", label = { 1 }, amount = -2, done = false }
            selkie.csv.write("out.csv", rows)"#,
        )
        .ok();
    assert_eq!(
        world.read("work/out.csv"),
        "zone,amount,done,label\nnorth,-3.5,,'=HYPERLINK(1)\n' @x,-2,false,[1]\n"
    );
}

#[test]
fn a_file_is_streamed_onto_itself_and_a_failure_leaves_it_as_it_was() {
    let (world, content) = (World::new(), format!("b,a\n{}", "x,y\n".repeat(30_000)));
    world.write("work/t.csv", &content);
    world.lua("selkie.csv.write('t.csv', selkie.csv.rows('t.csv'))").ok();
    let failing = "local n = 0 selkie.csv.write('t.csv', function() n = n + 1 return { [n < 2000 and 'a' or 'late'] = n } end)";
    world.lua(failing).fails("a later row has the key \"late\"");
    assert_eq!(world.read("work/t.csv"), content);
    lacks(world.sh("ls -A"), "draft");
}

proptest! {
    #![proptest_config(cases(48))]

    #[test]
    fn what_is_written_is_read_back(
        rows in prop::collection::vec(["a[a-c ,;\t\"\n\r|é]{0,8}", "[a-c ,;\t\"\n|é]{0,8}", "[a,;]{0,3}"], 1..20),
        delimiter in "[,;\t]",
        width in 1..=3_usize,
    ) {
        let world = World::new();
        let rows: Value = rows.iter().map(|cells| ["one", "two", "three"].into_iter().zip(cells.clone()).take(width).collect::<Value>()).collect();
        world.write("work/rows.json", rows.to_string());
        let script = format!(
            "selkie.csv.write('t.csv', selkie.json.decode(selkie.fs.read('rows.json')), {{ delimiter = {delimiter:?} }})
            print(selkie.json.encode((selkie.csv.read('t.csv'))))"
        );
        prop_assert_eq!(world.lua(&script).json(), rows);
    }
}
