//! The store under full disks and long use.
#![cfg(target_os = "linux")]

use crate::support::*;

const SELKIE: &str = env!("CARGO_BIN_EXE_selkie");

fn megabytes_in_store(world: &World) -> u64 {
    world.sh("du -sm --apparent-size ../selkie/data/store | cut -f1").trim().parse().unwrap()
}

#[test]
fn a_half_written_snapshot_does_not_keep_the_store_shut() {
    let world = World::new();
    world.lua("selkie.store:set('key', 'kept')").ok();
    for leftover in ["", "half a snapshot, and then a kill"] {
        world.write("selkie/data/store/snap.7FFFFFFFFFFFFFFF.generating", leftover);
        assert_eq!(world.lua("print(selkie.store:get('key'))").ok(), "kept\n");
    }
}

#[test]
fn a_replacement_that_was_cut_short_leaves_the_store_whole() {
    let steps = ["mkdir store.new", "cp -R store store.new; mv store store.old", "mkdir store.old"];
    for cut_short in steps {
        let world = World::new();
        world.lua("selkie.store:set('key', 'kept')").ok();
        world.sh(&format!("cd ../selkie/data; {cut_short}"));
        assert_eq!(world.lua("print(selkie.store:get('key'))").ok(), "kept\n");
        assert_eq!(world.sh("cd ../selkie/data; ls -d store*/"), "store/\n");
    }
}

#[test]
fn the_store_opens_whole_after_a_full_disk() {
    let world = World::new();
    world.write("work/set.lua", "selkie.store:set(arg[1], ('x'):rep(200000))");
    world.write(
        "work/get.lua",
        "for key, value in pairs(selkie.store:list(arg[1])) do print(key, #value) end",
    );
    let ran = world.on_a_small_disk(
        "selkie/data",
        "fill; selkie run set.lua a || free
        selkie run set.lua b; selkie run set.lua b
        fill; selkie run get.lua >/dev/null || true; selkie run set.lua c || free
        selkie run set.lua d; selkie run get.lua | sort",
    );
    has(&ran.err, "No space left");
    lacks(&ran.err, "damaged");
    assert_eq!(ran.ok(), "b\t200000\nd\t200000\n");
}

#[test]
fn a_write_that_fails_inside_the_database_stops_neither_this_process_nor_another() {
    let world = World::new();
    world.write("work/other.lua", "print(selkie.store:get('after'))");
    world.script(&format!(
        "selkie.store:set('before', 1)
        print(pcall(selkie.store.set, selkie.store, 'large', ('x'):rep(8000000)))
        selkie.store:set('after', selkie.store:get('before') + 1)
        io.write(selkie.process.run({{ '{SELKIE}', 'run', 'other.lua' }}).stdout)"
    ));
    let out = world.sh(&format!("trap '' XFSZ; ulimit -f 4096; {SELKIE} run script.lua"));
    has(&out, "File too large");
    assert!(out.ends_with("\n2\n"), "{out}");
}

#[test]
fn the_daemon_goes_on_after_a_full_disk() {
    let world = World::new();
    world.configure("selkie.on('tick', function() io.open('ticks', 'a'):write('.'):close() end)");
    world.write("work/add.lua", "selkie.schedule.add({ name = 'tick', every = 1, event = 'tick' })");
    let script = format!(
        "until_true() {{ for _ in $(seq 1200); do if \"$@\"; then return; fi; sleep 0.05; done; false; }}
        selkie run add.lua
        {SELKIE} daemon 2>log & trap \"kill $!\" EXIT
        until_true test -s ticks
        fill; until_true grep -q 'No space left' log
        rm ticks; free; until_true test -s ticks"
    );
    world.on_a_small_disk("selkie/data", &script).ok();
}

#[test]
fn disk_use_stays_in_proportion_to_the_live_data() {
    let world = World::new();
    world.lua("for n = 1, 300 do selkie.store:set('key', ('x'):rep(200000) .. n) end").ok();
    assert!(megabytes_in_store(&world) <= 3);

    let many = "local keys = {} for n = 1, 2000 do keys[n] = 'k' .. n end";
    world
        .lua(&format!("{many} selkie.map(keys, function(key) selkie.store:set(key, ('y'):rep(5000)) end)"))
        .ok();
    assert!(megabytes_in_store(&world) >= 10);
    world.lua(&format!("{many} selkie.map(keys, function(key) selkie.store:delete(key) end)")).ok();
    assert!(megabytes_in_store(&world) <= 3);

    world.lua("for n = 1, 150 do selkie.store:set('job' .. n % 8, ('z'):rep(20000) .. n) selkie.sleep(0.01) end").ok();
    assert!(megabytes_in_store(&world) <= 4);
    assert_eq!(world.lua("print(selkie.store:get('key'):sub(-4))").ok(), "x300\n");
}
