#include "withdraw.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "abi.h"

static uintptr_t page_of(uintptr_t address) { return address & -(uintptr_t)getpagesize(); }

/* Sets a word to 0 if it lies in this object, and leaves its page protected as it was. */
static int clear_in_object(struct dl_phdr_info *object, size_t size, void *word) {
    (void)size;
    const uintptr_t address = (uintptr_t)word, page = page_of(address);
    int protection = PROT_NONE;
    bool is_sealed = false;
    for (int index = 0; index < object->dlpi_phnum; index++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[index];
        const uintptr_t start = object->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (address < start || address >= end) continue;
        if (segment->p_type == PT_GNU_RELRO) is_sealed = page < page_of(end);
        if (segment->p_type == PT_LOAD) {
            protection = PROT_READ;
            if (segment->p_flags & PF_W) protection |= PROT_WRITE;
            if (segment->p_flags & PF_X) protection |= PROT_EXEC;
        }
    }
    if (protection == PROT_NONE) return 0;
    if (mprotect((void *)page, 1, protection | PROT_WRITE) == 0) {
        *(uintptr_t *)word = 0;
        mprotect((void *)page, 1, is_sealed ? PROT_READ : protection);
    }
    return 1;
}

/* Most architectures relocate the dynamic section in place. */
static const void *address_in(const struct link_map *object, Elf64_Addr address) {
    return (const void *)(address < object->l_addr ? object->l_addr + address : address);
}

static void withdraw_from(const struct link_map *object) {
    const Elf64_Rela *relocations = NULL;
    const Elf64_Sym *symbols = NULL;
    const char *names = NULL;
    size_t count = 0;
    for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_RELA) relocations = address_in(object, entry->d_un.d_ptr);
        if (entry->d_tag == DT_RELASZ) count = entry->d_un.d_val / sizeof *relocations;
        if (entry->d_tag == DT_SYMTAB) symbols = address_in(object, entry->d_un.d_ptr);
        if (entry->d_tag == DT_STRTAB) names = address_in(object, entry->d_un.d_ptr);
    }
    if (!relocations || !symbols || !names) return;
    for (size_t index = 0; index < count; index++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[index].r_info)];
        if (ELF64_ST_BIND(symbol->st_info) != STB_WEAK || symbol->st_shndx != SHN_UNDEF) continue;
        const char *name = names + symbol->st_name;
        void **slot = (void **)(object->l_addr + relocations[index].r_offset);
        if (strstr(name, "MPI") && is_in_this_library(*slot) && !library_symbol(name)) {
            dl_iterate_phdr(clear_in_object, slot);
        }
    }
}

void withdraw_from_loaded_objects(void) {
    for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next) withdraw_from(object);
}

void withdraw_symbol(const char *name) {
    const void *function = dlsym(RTLD_DEFAULT, name);
    Dl_info info;
    Elf64_Sym *symbol = NULL;
    if (function && is_in_this_library(function) && dladdr1(function, &info, (void **)&symbol, RTLD_DL_SYMENT)) {
        // The dynamic linker passes over a symbol that has no value.
        if (symbol) dl_iterate_phdr(clear_in_object, &symbol->st_value);
    }
}
