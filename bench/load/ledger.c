#include "bench/load/ledger.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

struct ledger *ledger_map(const char *path, bool starts_run)
{
    int file = -1;
    if (path != NULL) {
        file = open(path, O_RDWR | (starts_run ? O_CREAT | O_TRUNC : 0), 0644);
        if (file < 0 || ftruncate(file, sizeof(struct ledger)) != 0)
            err(EXIT_CANNOT_START, "%s", path);
    }
    int flags = MAP_SHARED | (path == NULL ? MAP_ANONYMOUS : 0);
    struct ledger *ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, flags, file, 0);
    if (ledger == MAP_FAILED)
        err(EXIT_CANNOT_START, "mapping the ledger");
    if (path != NULL)
        close(file);
    if (starts_run)
        ledger->run = now_ns();
    return ledger;
}

bool ledger_record_outcome(struct ledger *ledger, int64_t number, bool accepted)
{
    uint8_t *fate = &ledger->fates[number];
    if (*fate & (LEDGER_ACCEPTED | LEDGER_REFUSED))
        return false;
    *fate |= accepted ? LEDGER_ACCEPTED : LEDGER_REFUSED;
    if (*fate == LEDGER_ACCEPTED)
        ledger->missing++;
    return true;
}

bool ledger_record_arrival(struct ledger *ledger, int64_t number)
{
    uint8_t *fate = &ledger->fates[number];
    if (*fate & LEDGER_ARRIVED)
        return false;
    if (*fate == LEDGER_ACCEPTED)
        ledger->missing--;
    *fate |= LEDGER_ARRIVED;
    return true;
}
