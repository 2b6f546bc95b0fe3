//! What lua/selkie/csv.lua needs to be `selkie.csv`: batches of rows, read and written off Lua's thread.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use mlua::{Table, Value};

use crate::capability::Call;
use crate::csv::{Reader, Writer};
use crate::error::{Error, Result};
use crate::executor::unblock;
use crate::lua::args::Args;
use crate::lua::bind::Module;
use crate::lua::host::Host;
use crate::lua::json::{self, Data};

/// It is taken out while another thread works with it.
type Slot<T> = Rc<RefCell<Option<T>>>;

pub fn define(selkie: &Module) -> Result<()> {
    let csv = selkie.module("csv")?;
    csv.offloading("reader", reader)?
        .offloading("writer", writer)?
        .deferred("selkie.csv", &["read", "rows", "write"])?;
    selkie.class("csv_reader")?.offloading("read", read)?;
    let class = selkie.class("csv_writer")?;
    class.offloading("write", write)?.offloading("finish", async |host, mut args| {
        let writer = take::<Writer>(&args.this()?)?;
        host.system.files.publish(writer.into_draft(), super::fs::begin_change(&host)).await
    })?;
    class.function("discard", |_, mut args| args.this().map(|slot: Slot<Writer>| drop(slot.take())))?;
    class.closes_with("discard")
}

fn take<T>(slot: &Slot<T>) -> Result<T> {
    slot.take().ok_or_else(|| Error::new("the file is finished, has failed, or is in use by another task"))
}

async fn reader(host: Rc<Host>, mut args: Args) -> Result<Table> {
    let path = super::fs::real_path(&host, &args.take::<PathBuf>("path")?);
    let options = args.options("options")?.rest()?;
    host.system.files.settled(&path).await;
    let reader = unblock(move || Reader::open(&path, options)).await?;
    let columns = reader.columns.clone();
    let object = host.vm.objects.make("csv_reader", Slot::new(Some(reader).into()))?;
    object.raw_set("columns", columns.map(Data))?;
    Ok(object)
}

async fn read(_: Rc<Host>, mut args: Args) -> Result<Table> {
    let (slot, lua): (Slot<Reader>, _) = (args.this()?, &args.lua);
    let mut reader = take(&slot)?;
    let (batch, reader) = unblock(move || Ok((reader.batch()?, reader))).await?;
    let names = reader
        .columns
        .iter()
        .flatten()
        .map(|name| lua.create_string(name))
        .collect::<mlua::Result<Vec<_>>>()?;
    let rows = lua.create_table_with_capacity(batch.len(), 0)?;
    for cells in &batch {
        if reader.columns.is_none() {
            rows.raw_push(lua.create_sequence_from(cells)?)?;
        } else {
            rows.raw_push(
                lua.create_table_from(names.iter().zip(cells.iter().chain(std::iter::repeat(""))))?,
            )?;
        }
    }
    slot.replace(Some(reader));
    Ok(rows)
}

async fn writer(host: Rc<Host>, mut args: Args) -> Result<Table> {
    let path = super::fs::real_path(&host, &args.take::<PathBuf>("path")?);
    let options = args.options("options")?;
    let is_tsv = path.extension().is_some_and(|ending| ending == "tsv");
    let delimiter =
        options.take::<Option<String>>("delimiter")?.unwrap_or(if is_tsv { "\t" } else { "," }.into());
    let has_bom = options.take("bom")?;
    options.done()?;
    Call::note_change(&host.system.executor);
    let writer = unblock(move || Writer::create(&path, &delimiter, has_bom)).await?;
    host.vm.objects.make("csv_writer", Slot::new(Some(writer).into()))
}

async fn write(_: Rc<Host>, mut args: Args) -> Result<()> {
    let (slot, rows): (Slot<Writer>, Vec<Vec<Value>>) = (args.this()?, args.take("rows")?);
    let cell = |value: &Value| match value {
        Value::String(text) => Ok(text.to_string_lossy()),
        other if other.is_null() => Ok(String::new()),
        other => json::from_lua(&args.lua, other).map(|value| value.to_string()),
    };
    let rows = rows.iter().map(|row| row.iter().map(cell).collect()).collect::<Result<Vec<_>>>()?;
    let mut writer = take(&slot)?;
    slot.replace(Some(unblock(move || writer.write(&rows).map(|()| writer)).await?));
    Ok(())
}
