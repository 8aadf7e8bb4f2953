; Runs a stretch of nests, and shares the large ones with worker threads.
; runtime.py fills in OBJECT_HEADER and YIELD, and uncovers the lines for one kind of processor.

; The job that is open: its ticket holds the next chunk (low half) and the end (high half).
; The caller takes chunks from the front and workers from the back, so that each core tends to
; meet the same data again. A job's other fields are read only after a chunk has been claimed.
; ARM may reorder memory accesses, so each hand-over is a release that an acquire reads: of the
; job through @ticket, of its results through @finished, and of these fields through @busy.
@ticket = global i64 0, align 64
@finished = global i64 0, align 64
@failed = global i64 0
@busy = global i64 0, align 64
@job_nest = global ptr null
@job_bases = global ptr null
@job_slots = global ptr null

declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyBool_FromLong(i64)
declare i32 @YIELD()
;X86 declare void @llvm.x86.sse2.pause()
;ARM declare void @llvm.aarch64.isb(i32)

define internal void @relax(i64 %waited) {
  ;X86 call void @llvm.x86.sse2.pause()
  ;ARM call void @llvm.aarch64.isb(i32 15)
  %low = and i64 %waited, 63
  %long = icmp eq i64 %low, 63
  br i1 %long, label %yield, label %done
yield:
  call i32 @YIELD()
  br label %done
done:
  ret void
}

; Claims and runs one chunk. False if there was none.
define internal i1 @take(i1 %from_back) {
entry:
  br label %look
look:
  %ticket = load atomic i64, ptr @ticket monotonic, align 8
  %front = and i64 %ticket, 4294967295
  %end = lshr i64 %ticket, 32
  %any = icmp ult i64 %front, %end
  br i1 %any, label %claim, label %none
claim:
  %change = select i1 %from_back, i64 -4294967296, i64 1
  %next = add i64 %ticket, %change
  %swap = cmpxchg ptr @ticket, i64 %ticket, i64 %next acq_rel monotonic
  %won = extractvalue { i64, i1 } %swap, 1
  br i1 %won, label %run, label %look
run:
  %back = sub i64 %end, 1
  %chunk = select i1 %from_back, i64 %back, i64 %front
  %nest = load ptr, ptr @job_nest
  %bases = load ptr, ptr @job_bases
  %slots = load ptr, ptr @job_slots
  %result = call i64 %nest(ptr %bases, ptr %slots, i64 %chunk)
  %0 = atomicrmw or ptr @failed, i64 %result monotonic
  %1 = atomicrmw add ptr @finished, i64 1 release
  ret i1 true
none:
  ret i1 false
}

; A worker: returns once it has looked for work %patience times in a row in vain.
define void @work(i64 %patience) {
entry:
  br label %look
look:
  %waited = phi i64 [0, %entry], [0, %look], [%longer, %wait]
  %worked = call i1 @take(i1 true)
  br i1 %worked, label %look, label %wait
wait:
  call void @relax(i64 %waited)
  %longer = add i64 %waited, 1
  %again = icmp ult i64 %longer, %patience
  br i1 %again, label %look, label %done
done:
  ret void
}

define internal i64 @run_nest(ptr %nest, ptr %bases, ptr %slots, i64 %chunks) {
entry:
  %several = icmp ugt i64 %chunks, 1
  br i1 %several, label %ask, label %alone
ask:
  %swap = cmpxchg ptr @busy, i64 0, i64 1 acquire monotonic
  %free = extractvalue { i64, i1 } %swap, 1
  br i1 %free, label %open, label %alone
alone:
  %chunk = phi i64 [0, %entry], [0, %ask], [%following, %alone]
  %so_far = phi i64 [0, %entry], [0, %ask], [%all, %alone]
  %result = call i64 %nest(ptr %bases, ptr %slots, i64 %chunk)
  %all = or i64 %so_far, %result
  %following = add i64 %chunk, 1
  %more = icmp ult i64 %following, %chunks
  br i1 %more, label %alone, label %finished_alone
finished_alone:
  ret i64 %all
open:
  store ptr %nest, ptr @job_nest
  store ptr %bases, ptr @job_bases
  store ptr %slots, ptr @job_slots
  store atomic i64 0, ptr @failed monotonic, align 8
  store atomic i64 0, ptr @finished monotonic, align 8
  %ticket = shl i64 %chunks, 32
  store atomic i64 %ticket, ptr @ticket release, align 8
  br label %help
help:
  %worked = call i1 @take(i1 false)
  br i1 %worked, label %help, label %wait
wait:
  %waited = phi i64 [0, %help], [%longer, %pause]
  %count = load atomic i64, ptr @finished acquire, align 8
  %complete = icmp eq i64 %count, %chunks
  br i1 %complete, label %close, label %pause
pause:
  call void @relax(i64 %waited)
  %longer = add i64 %waited, 1
  br label %wait
close:
  %failed = load atomic i64, ptr @failed monotonic, align 8
  store atomic i64 0, ptr @busy release, align 8
  ret i64 %failed
}

; Runs nests until one fails a check. The table has for each its address, its chunks, its length
; in the table, and its numbers and slots. It ends with 0.
define internal i64 @run_table(ptr %table, ptr %bases) {
entry:
  br label %record
record:
  %at = phi ptr [%table, %entry], [%next_at, %ran]
  %nest = load ptr, ptr %at
  %is_end = icmp eq ptr %nest, null
  br i1 %is_end, label %stop, label %run
run:
  %chunks_at = getelementptr i64, ptr %at, i64 1
  %chunks = load i64, ptr %chunks_at
  %length_at = getelementptr i64, ptr %at, i64 2
  %length = load i64, ptr %length_at
  %slots = getelementptr i64, ptr %at, i64 3
  %next_at = getelementptr i64, ptr %at, i64 %length
  %is_small = icmp eq i64 %chunks, 1
  br i1 %is_small, label %small, label %large
small:
  %own = call i64 %nest(ptr %bases, ptr %slots, i64 0)
  br label %ran
large:
  %shared = call i64 @run_nest(ptr %nest, ptr %bases, ptr %slots, i64 %chunks)
  br label %ran
ran:
  %result = phi i64 [%own, %small], [%shared, %large]
  %passed = icmp eq i64 %result, 0
  br i1 %passed, label %record, label %stop
stop:
  %failed = phi i64 [0, %record], [1, %ran]
  ret i64 %failed
}

; A loop, which is called as a nest is. Its slots are the bases of a table of its own.
; Its numbers: the turns; how many slots it has; how many of them move; where its slots begin;
; for each that moves, whose address it takes after a turn and how many bytes it adds; the table.
define i64 @run_loop(ptr %outer, ptr %numbers, i64 %chunk) {
entry:
  %turns = load i64, ptr %numbers
  %count_at = getelementptr i64, ptr %numbers, i64 1
  %count = load i64, ptr %count_at
  %moving_at = getelementptr i64, ptr %numbers, i64 2
  %moving = load i64, ptr %moving_at
  %begin_at = getelementptr i64, ptr %numbers, i64 3
  %begin = load i64, ptr %begin_at
  %slots = getelementptr i64, ptr %numbers, i64 %begin
  %moves = getelementptr i64, ptr %numbers, i64 4
  %table = getelementptr [2 x i64], ptr %moves, i64 %moving
  %even = alloca ptr, i64 %count
  %odd = alloca ptr, i64 %count
  br label %slot
slot:
  %k = phi i64 [0, %entry], [%next_k, %slot]
  %which_at = getelementptr [2 x i64], ptr %slots, i64 %k, i64 0
  %which = load i64, ptr %which_at
  %offset_at = getelementptr i64, ptr %which_at, i64 1
  %offset = load i64, ptr %offset_at
  %base_at = getelementptr ptr, ptr %outer, i64 %which
  %base = load ptr, ptr %base_at
  %address = getelementptr i8, ptr %base, i64 %offset
  %even_at = getelementptr ptr, ptr %even, i64 %k
  store ptr %address, ptr %even_at
  %odd_at = getelementptr ptr, ptr %odd, i64 %k
  store ptr %address, ptr %odd_at
  %next_k = add i64 %k, 1
  %more_slots = icmp slt i64 %next_k, %count
  br i1 %more_slots, label %slot, label %turn
turn:
  %left = phi i64 [%turns, %slot], [%fewer, %moved]
  %bases = phi ptr [%even, %slot], [%following, %moved]
  %following = phi ptr [%odd, %slot], [%bases, %moved]
  %failed = call i64 @run_table(ptr %table, ptr %bases)
  %passed = icmp eq i64 %failed, 0
  br i1 %passed, label %move, label %stop
move:
  %m = phi i64 [0, %turn], [%next_m, %move]
  %from_at = getelementptr [2 x i64], ptr %moves, i64 %m, i64 0
  %from = load i64, ptr %from_at
  %step_at = getelementptr i64, ptr %from_at, i64 1
  %step = load i64, ptr %step_at
  %old_at = getelementptr ptr, ptr %bases, i64 %from
  %old = load ptr, ptr %old_at
  %new = getelementptr i8, ptr %old, i64 %step
  %new_at = getelementptr ptr, ptr %following, i64 %m
  store ptr %new, ptr %new_at
  %next_m = add i64 %m, 1
  %more_moves = icmp slt i64 %next_m, %moving
  br i1 %more_moves, label %move, label %moved
moved:
  %fewer = sub i64 %left, 1
  %again = icmp sgt i64 %fewer, 0
  br i1 %again, label %turn, label %stop
stop:
  ret i64 %failed
}

; A Python function (METH_FASTCALL): True if its arguments are arrays laid out as %self says.
; %self is an int64 array with, for each: its type, its dtype, its rank, then lengths and strides
; in pairs. The offsets are those of NumPy's PyArrayObject.
define ptr @same_layouts(ptr %self, ptr %args, i64 %count) {
entry:
  %table_at = getelementptr i8, ptr %self, i64 OBJECT_HEADER
  %table = load ptr, ptr %table_at
  br label %argument
argument:
  %k = phi i64 [0, %entry], [%next_k, %matched]
  %record = phi ptr [%table, %entry], [%pair, %matched]
  %object_at = getelementptr ptr, ptr %args, i64 %k
  %object = load ptr, ptr %object_at
  %fields = getelementptr i8, ptr %object, i64 OBJECT_HEADER
  %type_at = getelementptr ptr, ptr %fields, i64 -1
  %type = load ptr, ptr %type_at
  %type_wanted = load ptr, ptr %record
  %is_array = icmp eq ptr %type, %type_wanted
  br i1 %is_array, label %array, label %answer
array:
  %dtype_at = getelementptr ptr, ptr %fields, i64 5
  %dtype = load ptr, ptr %dtype_at
  %dtype_wanted_at = getelementptr ptr, ptr %record, i64 1
  %dtype_wanted = load ptr, ptr %dtype_wanted_at
  %rank_at = getelementptr ptr, ptr %fields, i64 1
  %short_rank = load i32, ptr %rank_at
  %rank = zext i32 %short_rank to i64
  %rank_wanted_at = getelementptr i64, ptr %record, i64 2
  %rank_wanted = load i64, ptr %rank_wanted_at
  %shape_at = getelementptr ptr, ptr %fields, i64 2
  %shape = load ptr, ptr %shape_at
  %strides_at = getelementptr ptr, ptr %fields, i64 3
  %strides = load ptr, ptr %strides_at
  %pairs = getelementptr i64, ptr %record, i64 3
  %same_dtype = icmp eq ptr %dtype, %dtype_wanted
  %same_rank = icmp eq i64 %rank, %rank_wanted
  %same_kind = and i1 %same_dtype, %same_rank
  br i1 %same_kind, label %axes, label %answer
axes:
  %axis = phi i64 [0, %array], [%next_axis, %compare]
  %pair = phi ptr [%pairs, %array], [%next_pair, %compare]
  %more_axes = icmp ult i64 %axis, %rank
  br i1 %more_axes, label %compare, label %matched
compare:
  %length_at = getelementptr i64, ptr %shape, i64 %axis
  %length = load i64, ptr %length_at
  %stride_at = getelementptr i64, ptr %strides, i64 %axis
  %stride = load i64, ptr %stride_at
  %length_wanted = load i64, ptr %pair
  %stride_wanted_at = getelementptr i64, ptr %pair, i64 1
  %stride_wanted = load i64, ptr %stride_wanted_at
  %next_axis = add i64 %axis, 1
  %next_pair = getelementptr i64, ptr %pair, i64 2
  %same_length = icmp eq i64 %length, %length_wanted
  %same_stride = icmp eq i64 %stride, %stride_wanted
  %same_axis = and i1 %same_length, %same_stride
  br i1 %same_axis, label %axes, label %answer
matched:
  %next_k = add i64 %k, 1
  %more = icmp slt i64 %next_k, %count
  br i1 %more, label %argument, label %answer
answer:
  %same = phi i64 [0, %argument], [0, %array], [0, %compare], [1, %matched]
  %boolean = call ptr @PyBool_FromLong(i64 %same)
  ret ptr %boolean
}

; A Python function (METH_FASTCALL) of arrays and numbers. Returns True if a check failed.
; %self is an int64 array: whether to let go of the GIL; for each argument, whether it is an array;
; then the table for run_table.
define ptr @run_stretch(ptr %self, ptr %args, i64 %count) {
entry:
  %table_at = getelementptr i8, ptr %self, i64 OBJECT_HEADER
  %table = load ptr, ptr %table_at
  %kinds = getelementptr i64, ptr %table, i64 1
  %bases = alloca ptr, i64 %count
  br label %argument
argument:
  %k = phi i64 [0, %entry], [%next_k, %located]
  %object_at = getelementptr ptr, ptr %args, i64 %k
  %object = load ptr, ptr %object_at
  %payload = getelementptr i8, ptr %object, i64 OBJECT_HEADER
  %kind_at = getelementptr i64, ptr %kinds, i64 %k
  %kind = load i64, ptr %kind_at
  %is_array = icmp ne i64 %kind, 0
  br i1 %is_array, label %array, label %located
array:
  %data = load ptr, ptr %payload
  br label %located
located:
  %base = phi ptr [%payload, %argument], [%data, %array]
  %base_at = getelementptr ptr, ptr %bases, i64 %k
  store ptr %base, ptr %base_at
  %next_k = add i64 %k, 1
  %more = icmp slt i64 %next_k, %count
  br i1 %more, label %argument, label %ready
ready:
  %first = getelementptr i64, ptr %kinds, i64 %count
  %is_long = load i64, ptr %table
  %releases = icmp ne i64 %is_long, 0
  br i1 %releases, label %release, label %start
release:
  %saved = call ptr @PyEval_SaveThread()
  br label %start
start:
  %thread = phi ptr [null, %ready], [%saved, %release]
  %failed = call i64 @run_table(ptr %first, ptr %bases)
  br i1 %releases, label %reacquire, label %answer
reacquire:
  call void @PyEval_RestoreThread(ptr %thread)
  br label %answer
answer:
  %boolean = call ptr @PyBool_FromLong(i64 %failed)
  ret ptr %boolean
}
