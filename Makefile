# make               the libraries, the command and the examples, in $(BUILD)
# make test          the tests, which need no network
# make install       into PREFIX, under DESTDIR
# make amalgamation  the library as loopcd.c and loopcd.h, in $(BUILD)/amalgamation
# make demo, server, bench, fuzz, test-packaging   see the .mk files that are included at the end
#
# CC, CFLAGS, CPPFLAGS, LDFLAGS and AR are as usual. OPENMP=0 builds without threads. RUN is an
# emulator to run a cross build's tests with. docs/platforms.md has the rest.

BUILD ?= build
CFLAGS ?= -O2
RUN ?=
LOOPCD_DATA ?= ../shared/data

VERSION := $(shell sed -n 's/.*define LOOPCD_VERSION "\(.*\)"/\1/p' include/loopcd.h)
ABI := 0
TARGET := $(shell $(CC) -dumpmachine)

ifndef OPENMP
OPENMP := $(shell f=$$(mktemp) && echo 'int main(void) { return 0; }' | \
    $(CC) -fopenmp -include omp.h -x c - -o "$$f" 2>/dev/null && echo 1; rm -f "$$f" "$$f.exe")
endif
OPENMP_FLAG := $(if $(filter 1,$(OPENMP)),-fopenmp)

STATIC := $(BUILD)/libloopcd.a
ifneq ($(findstring mingw,$(TARGET))$(findstring windows,$(TARGET)),)
EXE := .exe
SHARED := $(BUILD)/loopcd.dll
SHARED_FLAGS := -shared -Wl,--out-implib,$(BUILD)/libloopcd.dll.a
SYSTEM_LIBS := -lm
else ifneq ($(findstring apple,$(TARGET)),)
SHARED := $(BUILD)/libloopcd.dylib
SONAME := libloopcd.$(ABI).dylib
SHARED_FLAGS := -dynamiclib -install_name @rpath/$(SONAME) -current_version $(VERSION)
SYSTEM_LIBS := -lm
else
SHARED := $(BUILD)/libloopcd.so
SONAME := libloopcd.so.$(ABI)
SHARED_FLAGS := -shared -Wl,-soname,$(SONAME) -Wl,--version-script,lib/loopcd.map
SYSTEM_LIBS := -lm -pthread
endif

COMPILE = $(CC) -std=c11 -Wall -Wextra -Iinclude -Ilib $(CPPFLAGS) $(CFLAGS)
LIBRARY_FLAGS := -fPIC -fvisibility=hidden $(OPENMP_FLAG)
LIBS = $(OPENMP_FLAG) $(SYSTEM_LIBS) $(LDLIBS)
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
LIB_SOURCES := $(sort $(wildcard lib/*.c lib/*/*.c))
LIB_OBJECTS := $(call objects,$(LIB_SOURCES))
SHARED_OBJECTS := $(if $(EXE),$(LIB_SOURCES:%.c=$(BUILD)/obj/dll/%.o),$(LIB_OBJECTS))
AMALGAMATION := $(BUILD)/amalgamation
ifeq ($(AMALGAMATED),1)
LIB_OBJECTS := $(AMALGAMATION)/loopcd.o
SHARED :=
endif
CLI_SOURCES := $(sort $(wildcard examples/cli/*.c))
CLI := $(BUILD)/loopcd$(EXE)
EXAMPLES := $(patsubst %.c,$(BUILD)/%$(EXE),$(wildcard examples/*.c))
TEST_SUPPORT := $(call objects,$(filter-out test/test_%,$(wildcard test/*.c)))
TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%$(EXE),$(sort $(wildcard test/test_*.c)))
TESTS ?= $(TEST_PROGRAMS) $(sort $(wildcard test/test_*.sh))

.PHONY: all test test-programs amalgamation clean FORCE
.DELETE_ON_ERROR:
.SECONDARY:

all: $(STATIC) $(SHARED) $(CLI) $(EXAMPLES)

test: all $(filter-out %.sh,$(TESTS))
	@BUILD='$(BUILD)' RUN='$(RUN)' EXE='$(EXE)' LOOPCD_DATA='$(LOOPCD_DATA)' sh test/run.sh $(TESTS)

test-programs: $(TEST_PROGRAMS)

amalgamation: $(AMALGAMATION)/loopcd.c $(AMALGAMATION)/loopcd.h

clean:
	rm -rf $(BUILD)

# $(call remember,TEXT) rewrites the target only when TEXT changes, so that what depends on it is
# rebuilt for other flags or another list of sources.
remember = @mkdir -p $(@D); text='$(subst ','\'',$(1))'; \
    [ "$$text" = "$$(cat $@ 2>/dev/null)" ] || printf '%s\n' "$$text" > $@

$(BUILD)/obj/flags: FORCE
	$(call remember,$(COMPILE) $(LIBRARY_FLAGS) $(LDFLAGS) $(LIBS))

$(BUILD)/obj/members: FORCE
	$(call remember,$(LIB_SOURCES) $(AMALGAMATED))

$(BUILD)/obj/%.o: %.c $(BUILD)/obj/flags
	@mkdir -p $(@D)
	$(COMPILE) $(if $(filter $@,$(LIB_OBJECTS)),$(LIBRARY_FLAGS)) -MMD -MP -c $< -o $@

$(BUILD)/obj/dll/%.o: %.c $(BUILD)/obj/flags
	@mkdir -p $(@D)
	$(COMPILE) $(LIBRARY_FLAGS) -DLOOPCD_BUILD_SHARED -MMD -MP -c $< -o $@

# The files that include the system's headers come last, so that their macros reach no others.
$(AMALGAMATION)/loopcd.c: lib/amalgamate.awk $(wildcard lib/*.[ch] lib/*/*) $(BUILD)/obj/members
	@mkdir -p $(@D)
	awk -f $< $(filter-out lib/base/%,$(LIB_SOURCES)) $(filter lib/base/%,$(LIB_SOURCES)) > $@

$(AMALGAMATION)/loopcd.h: include/loopcd.h
	@mkdir -p $(@D)
	cp $< $@

$(AMALGAMATION)/loopcd.o: $(AMALGAMATION)/loopcd.c $(AMALGAMATION)/loopcd.h $(BUILD)/obj/flags
	$(CC) $(CFLAGS) $(OPENMP_FLAG) -c $< -o $@

$(STATIC): $(LIB_OBJECTS) $(BUILD)/obj/members
	@rm -f $@
	$(AR) qcs $@ $(LIB_OBJECTS)

$(SHARED): $(SHARED_OBJECTS) $(BUILD)/obj/members lib/loopcd.map
	$(CC) $(CFLAGS) $(LDFLAGS) $(SHARED_FLAGS) -o $@ $(SHARED_OBJECTS) $(LIBS)
	$(if $(SONAME),@ln -sf $(@F) $(@D)/$(SONAME))

$(CLI): $(call objects,$(CLI_SOURCES)) $(STATIC)
	$(LINK)

$(EXAMPLES): $(BUILD)/%$(EXE): $(BUILD)/obj/%.o $(STATIC)
	@mkdir -p $(@D)
	$(LINK)

$(TEST_PROGRAMS): $(BUILD)/%$(EXE): $(BUILD)/obj/%.o $(TEST_SUPPORT) $(STATIC)
	@mkdir -p $(@D)
	$(LINK)

include $(wildcard pkgconfig/*.mk examples/*/*.mk test/*/*.mk)
include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
