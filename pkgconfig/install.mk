# `make install` and `make uninstall`. DESTDIR stages the tree elsewhere.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
SHAREDDIR := $(if $(EXE),$(BINDIR),$(LIBDIR))

# The file of the shared library, and the links to it.
SHARED_FILE := $(or $(subst .so.$(ABI),.so.$(VERSION),$(SONAME)),$(notdir $(SHARED)))
SHARED_LINKS := $(filter-out $(SHARED_FILE),$(SONAME) $(notdir $(SHARED)))
PACKAGE_FILES := pkgconfig/loopcd.pc cmake/loopcd/loopcd-config.cmake \
    cmake/loopcd/loopcd-config-version.cmake

SPACE := $(subst ,, )
pc_path = $(subst $(SPACE),\$(SPACE),$(subst $(PREFIX)/,$${prefix}/,$(1)))
PC_PREFIX = $(call pc_path,$(PREFIX))
PC_LIBDIR = $(call pc_path,$(LIBDIR))
PC_INCLUDEDIR = $(call pc_path,$(INCLUDEDIR))

sed_literal = $(subst |,\|,$(subst &,\&,$(subst \,\\,$(1))))
FILL_IN = sed $(foreach name,LIBDIR INCLUDEDIR SHAREDDIR PC_PREFIX PC_LIBDIR PC_INCLUDEDIR VERSION \
    SONAME SHARED_FILE LIBS,-e 's|@$(name)@|$(call sed_literal,$(strip $($(name))))|g')

.PHONY: install uninstall
install: $(STATIC) $(SHARED) $(CLI)
	@for dir in '$(BINDIR)' '$(LIBDIR)' '$(INCLUDEDIR)'; do case $$dir in /* | ?:*) ;; *) \
	    echo "cannot install to $$dir: give an absolute path, with \$$HOME for ~" >&2; exit 1 ;; \
	esac; done
	install -d '$(DESTDIR)$(BINDIR)' '$(DESTDIR)$(INCLUDEDIR)' '$(DESTDIR)$(LIBDIR)/pkgconfig' \
	    '$(DESTDIR)$(LIBDIR)/cmake/loopcd'
	install -m 644 include/loopcd.h '$(DESTDIR)$(INCLUDEDIR)'
	install -m 644 $(STATIC) $(if $(EXE),$(BUILD)/libloopcd.dll.a) '$(DESTDIR)$(LIBDIR)'
	install -m 755 $(SHARED) '$(DESTDIR)$(SHAREDDIR)/$(SHARED_FILE)'
	install -m 755 $(CLI) '$(DESTDIR)$(BINDIR)'
	cd '$(DESTDIR)$(LIBDIR)' $(foreach link,$(SHARED_LINKS),&& ln -sf $(SHARED_FILE) $(link))
	@for file in $(PACKAGE_FILES); do \
	    $(FILL_IN) "pkgconfig/$${file##*/}.in" > '$(DESTDIR)$(LIBDIR)'/$$file || exit; \
	    chmod 644 '$(DESTDIR)$(LIBDIR)'/$$file; \
	done

uninstall:
	rm -f '$(DESTDIR)$(BINDIR)/loopcd$(EXE)' '$(DESTDIR)$(INCLUDEDIR)/loopcd.h' \
	    '$(DESTDIR)$(SHAREDDIR)/$(SHARED_FILE)' $(foreach file,libloopcd.a libloopcd.dll.a \
	    $(SHARED_LINKS) $(PACKAGE_FILES),'$(DESTDIR)$(LIBDIR)/$(file)')
	-rmdir '$(DESTDIR)$(LIBDIR)/cmake/loopcd'
